#include <torch/torch.h>

#include <iostream>

int main() {
  const torch::Tensor x = torch::tensor({1.0F, 2.0F, 3.0F}, torch::requires_grad());
  const torch::Tensor y = tanh(x * x).sum();
  y.backward();
  std::cout << x.grad() << '\n';
}
