// Trains a small model, takes it through a file, and lists the ops, to show that none was lost.
#include <iostream>
#include <xtape/xtape.hpp>

int main() {
  using namespace xtape;
  random::set_seed(1);
  const Tensor x = random::normal({64, 3});
  const Tensor y = tanh(matmul(x, constant({0.5F, -1.0F, 0.25F})));
  const Variable w(zeros({3}));
  optim::Adam adam({w}, {0.05});
  for (int step = 0; step < 300; ++step) {
    GradientTape tape;
    adam.apply(tape.gradients(reduce_mean(square(tanh(matmul(x, w)) - y)), {w}));
  }

  io::save_npz("model.npz", {{"w", w}});
  if (!allclose(tanh(matmul(x, io::load_npz("model.npz").at("w"))), y, 0, 1e-3)) {
    std::cerr << "training failed: w is " << w << '\n';
    return 1;
  }
  std::cerr << "trained on " << simd_level() << " kernels\n";
  for (const std::string& op : registered_ops()) std::cout << op << '\n';
}
