#include "integrate/newton_matrices.hpp"

#include "integrate/envelope_lu.hpp"
#include "sparse/factors.hpp"

namespace xtape::detail::ode {
namespace {

// The sum of a row's sizes, once what is not finite there has been set to 0.
double mend_row(Span<double> row) {
  double sum = 0;
  for (double& element : row) {
    if (!std::isfinite(element)) element = 0;
    sum += std::abs(element);
  }
  return sum;
}

class DenseMatrices final : public NewtonMatrices {
 public:
  explicit DenseMatrices(System& system) : system_(system), width_(system.width) {}

  double update_jacobian(const Leg& leg, double distance, const Doubles& y) override {
    jacobian_.resize(width_ * width_);
    system_.jacobian(leg, distance, y, jacobian_);
    double norm = 0;
    for (std::size_t i = 0; i < width_; ++i)
      norm = std::max(norm, mend_row({&jacobian_[i * width_], width_}));
    return norm;
  }

  bool factor(double real_shift, Complex complex_shift) override {
    const auto factor_shifted = [&](auto& lu, auto shift) {
      auto* matrix = lu.matrix(width_);
      for (std::size_t i = 0; i < jacobian_.size(); ++i) matrix[i] = -jacobian_[i];
      system_.mass.add_to(shift, matrix);
      return lu.factor();
    };
    return factor_shifted(real_, real_shift) && factor_shifted(complex_, complex_shift);
  }

  bool factor_constrained() override {
    double* matrix = real_.matrix(width_);
    Doubles column(width_), product;
    for (std::size_t j = 0; j < width_; ++j) {
      for (std::size_t i = 0; i < width_; ++i) column[i] = jacobian_[i * width_ + j];
      product.assign(width_, 0);
      system_.constraints.add_product(1.0, column, product);
      for (std::size_t i = 0; i < width_; ++i) matrix[i * width_ + j] = product[i];
    }
    system_.mass.add_to(1.0, matrix);
    return real_.factor();
  }

  void solve(Doubles& blocks) override { real_.solve(blocks); }
  void solve(std::vector<Complex>& blocks) override { complex_.solve(blocks); }

 private:
  System& system_;
  std::size_t width_;
  Doubles jacobian_;
  EnvelopeLu<double> real_;
  EnvelopeLu<Complex> complex_;
};

// Sums of the same patterns share one, so each matrix is ordered once for a solve.
class SparseMatrices final : public NewtonMatrices {
 public:
  SparseMatrices(System& system, const char* function)
      : system_(system), function_(function), mass_(system.mass.to_sparse()), jacobian_(mass_) {}

  double update_jacobian(const Leg& leg, double distance, const Doubles& y) override {
    const sparse::Matrix found = system_.sparse_jacobian(leg, distance, y);
    const SparsePattern& pattern = *SparseAccess::pattern(found);
    Doubles values = doubles_of(found.values());
    double norm = 0;
    for (std::int64_t i = 0; i < pattern.height(); ++i)
      norm = std::max(norm, mend_row({values.data() + pattern.starts[i], pattern.row(i).size()}));
    jacobian_ = found.with_values(tensor_of(function_, values, float64, {pattern.count()}));
    return norm;
  }

  bool factor(double real_shift, Complex complex_shift) override {
    const auto as_complex = [](const sparse::Matrix& a) {
      return a.with_values(converted(a.values(), complex128));
    };
    return try_factor(mass_ * real_shift - jacobian_, real_) &&
           try_factor(as_complex(mass_) * complex_shift - as_complex(jacobian_), complex_);
  }

  bool factor_constrained() override {
    return try_factor(mass_ + matmul(system_.constraints.to_sparse(), jacobian_), real_);
  }

  void solve(Doubles& blocks) override { solve_blocks(*real_, blocks); }
  void solve(std::vector<Complex>& blocks) override { solve_blocks(*complex_, blocks); }

 private:
  bool try_factor(const sparse::Matrix& a, std::optional<SparseFactors>& factors) const {
    const Tensor values = packed(a.values());
    try {
      factors.emplace(function_, *SparseAccess::pattern(a), data_of<double>(values), a.dtype(),
                      false);
      return true;
    } catch (const ValueError&) {
      return false;
    }
  }

  template <class T>
  void solve_blocks(const SparseFactors& factors, std::vector<T>& blocks) const {
    Doubles parts(system_.width * (std::is_same_v<T, Complex> ? 2 : 1));
    for (std::size_t first = 0; first < blocks.size(); first += system_.width) {
      auto* block = reinterpret_cast<double*>(&blocks[first]);
      std::copy_n(block, parts.size(), parts.begin());
      factors.solve(parts, false);
      std::copy(parts.begin(), parts.end(), block);
    }
  }

  System& system_;
  const char* function_;
  sparse::Matrix mass_, jacobian_;
  std::optional<SparseFactors> real_, complex_;
};

}  // namespace

std::unique_ptr<NewtonMatrices> newton_matrices(System& system, const Settings& settings) {
  if (settings.is_sparse) return std::make_unique<SparseMatrices>(system, settings.function);
  return std::make_unique<DenseMatrices>(system);
}

}  // namespace xtape::detail::ode
