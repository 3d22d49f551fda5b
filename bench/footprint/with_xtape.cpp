#include <iostream>
#include <xtape/xtape.hpp>

int main() {
  const xtape::Tensor x = xtape::constant({1.0F, 2.0F, 3.0F});
  xtape::GradientTape tape;
  tape.watch(x);
  const xtape::Tensor y = reduce_sum(tanh(x * x));
  std::cout << tape.gradient(y, x) << '\n';
}
