// Recovers a plate's conductivity from noisy temperatures, by differentiating through the sparse
// solve of Poisson's equation, -div(k grad u) = heat, with the rim held at 0.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

constexpr std::int64_t side = 32, cells = side * side;

// What a field on the cells, with 0 around it, gains across each face.
Tensor differences(const Tensor& field) {
  const Tensor wide = pad(reshape(field, {side, side}), {{1, 1}, {1, 1}});
  const Slice inner{1, -1}, later{1, none}, earlier{none, -1};
  return concat({reshape(wide(later, inner) - wide(earlier, inner), {-1}),
                 reshape(wide(inner, later) - wide(inner, earlier), {-1})},
                0);
}

}  // namespace

int main() {
  random::set_seed(1);
  // The Jacobian of a linear function is its matrix.
  const sparse::Matrix d = sparse::jacobian(differences)(zeros({cells}, float64));
  const sparse::Matrix touching = d.with_values(abs(d.values()));
  const Tensor neighbours = matmul(touching, ones({cells}, float64));

  const Tensor x = linspace(0.0, 1.0, side), y = expand_dims(x, 1);
  const auto bump = [&](double at_x, double at_y, double width) {
    return reshape(exp(-(square(x - at_x) + square(y - at_y)) / (width * width)), {-1});
  };
  // Four experiments, which share one factoring.
  const Tensor heat = stack(
      {bump(0.2, 0.2, 0.1), bump(0.2, 0.8, 0.1), bump(0.8, 0.2, 0.1), bump(0.8, 0.8, 0.1)}, 1);
  const auto temperatures = [&](const Tensor& log_k) {
    const Tensor at_faces = exp(matmul(touching, log_k) / neighbours);
    const sparse::Matrix a = matmul(transpose(d), matmul(sparse::diag(at_faces), d));
    return solve(a, heat, {/*positive_definite=*/true});
  };

  const Tensor truth = bump(0.35, 0.6, 0.2) - 0.8 * bump(0.7, 0.35, 0.15);
  const Tensor measured = temperatures(truth) + 0.01 * random::normal({cells, 4}, float64);
  const auto misfit = [&](const Tensor& log_k) {
    return reduce_sum(square(temperatures(log_k) - measured)) +
           0.05 * reduce_sum(square(matmul(d, log_k)));
  };
  const optim::Minimum fit = optim::lbfgs(misfit, zeros({cells}, float64));

  const double error = (norm(fit.x - truth) / norm(truth)).item<double>();
  std::cout << "relative error of the log conductivity: " << error << " after " << fit.evaluations
            << " solves\n";
  return error < 0.1 ? 0 : 1;
}
