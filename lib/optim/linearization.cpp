#include "optim/linearization.hpp"

#include "optim/vectors.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {
namespace {

// Row by row.
struct Dense {
  std::size_t rows, columns;
  Doubles elements;

  explicit Dense(const Tensor& matrix)
      : rows(matrix.dim(0)), columns(matrix.dim(1)), elements(doubles_of(matrix)) {}

  Tensor tensor() const {
    return tensor_of("least_squares", elements, float64,
                     {static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns)});
  }

  double& operator()(std::size_t i, std::size_t j) { return elements[i * columns + j]; }
  double operator()(std::size_t i, std::size_t j) const { return elements[i * columns + j]; }

  Doubles times(const Doubles& v) const {
    Doubles product(rows);
    for (std::size_t i = 0; i < rows; ++i) {
      product[i] = std::transform_reduce(v.begin(), v.end(), elements.data() + i * columns, 0.0);
    }
    return product;
  }

  Doubles transposed_times(const Doubles& v) const {
    Doubles product(columns);
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t j = 0; j < columns; ++j) product[j] += (*this)(i, j) * v[i];
    }
    return product;
  }
};

class DenseJacobian final : public Jacobian {
 public:
  DenseJacobian(const Tensor& jacobian, const Doubles& row_weights)
      : matrix_(jacobian), threshold_(rank_threshold(jacobian.dtype(), jacobian.dim(0))) {
    for (std::size_t i = 0; i < matrix_.rows; ++i) {
      for (std::size_t j = 0; j < matrix_.columns; ++j) matrix_(i, j) *= row_weights[i];
    }
  }

  Doubles column_lengths() const override {
    Doubles lengths(matrix_.columns);
    for (std::size_t i = 0; i < matrix_.rows; ++i) {
      for (std::size_t j = 0; j < matrix_.columns; ++j) lengths[j] += matrix_(i, j) * matrix_(i, j);
    }
    for (double& length : lengths) length = std::sqrt(length);
    return lengths;
  }

  Doubles times(const Doubles& p) const override { return matrix_.times(p); }
  Doubles transposed_times(const Doubles& r) const override { return matrix_.transposed_times(r); }

  StepFinder step_finder(const Doubles& units) const override {
    const linalg::SVD svd = linalg::svd(matrix_.tensor() * vector_of(units, float64));
    const Doubles values = doubles_of(svd.s);
    const double noise = threshold_ * largest_of(values);
    return [u = Dense(svd.u), v = Dense(svd.v), values, noise, units](const Doubles& r,
                                                                      double damping) {
      Doubles parts = u.transposed_times(r);
      for (std::size_t i = 0; i < parts.size(); ++i) {
        parts[i] = values[i] > noise ? -parts[i] / (values[i] + damping / values[i]) : 0;
      }
      return weighted(v.times(parts), units);
    };
  }

 private:
  Dense matrix_;
  double threshold_;
};

}  // namespace

Linearizer dense_jacobians(Subject& residuals) {
  return [&residuals](const Tensor& x, const Doubles& row_weights) {
    const auto recipe = [](const Function& f, const Tensor& at) {
      return Tensors{jacobian(f, at)};
    };
    return std::make_unique<DenseJacobian>(residuals.evaluate("Jacobian", recipe, x)[0],
                                           row_weights);
  };
}

// Float32 is decomposed in float64, so its error does not grow with the rows.
double rank_threshold(DType dtype, std::int64_t rows) {
  return spectrum_noise(dtype) * (dtype == float32 ? 1 : std::sqrt(static_cast<double>(rows)));
}

}  // namespace xtape::detail
