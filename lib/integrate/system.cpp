#include "integrate/system.hpp"

#include <cmath>
#include <numeric>

#include "xtape/creation.hpp"

namespace xtape::detail::ode {
namespace {

constexpr std::size_t most_judged_singly = 32;

struct Magnitudes {
  double largest = 0, sum = 0;
};

// Of `element(i)`, in lanes that do not wait for each other.
template <class Element>
Magnitudes magnitudes_of(std::size_t count, const Element& element) {
  constexpr std::size_t lanes = 8;
  Magnitudes all;
  std::size_t i = 0;
  if (count >= 4 * lanes) {
    double largest[lanes] = {}, sums[lanes] = {};
    for (; i + lanes <= count; i += lanes) {
#pragma GCC unroll 1
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        const double size = std::abs(element(i + lane));
        largest[lane] = largest[lane] > size ? largest[lane] : size;
        sums[lane] += size;
      }
    }
    all = {*std::max_element(largest, largest + lanes), std::accumulate(sums, sums + lanes, 0.0)};
  }
  for (; i < count; ++i) {
    const double size = std::abs(element(i));
    all = {std::max(all.largest, size), all.sum + size};
  }
  return all;
}

BlockMatrix matrix_in(const Tensor& masses, int index, std::size_t width,
                      const Settings& settings) {
  const Doubles values = doubles_of(masses);
  if (!all_finite(values)) {
    fail<ValueError>(settings.function, "expected a finite mass, got a NaN or an infinity");
  }
  if (!settings.mass_pattern) return {values.data() + index * width * width, width};
  return BlockMatrix(sparse_matrix_in(masses, index, settings.mass_pattern));
}

}  // namespace

sparse::Matrix sparse_matrix_in(const Tensor& masses, int index,
                                const SharedPattern& mass_pattern) {
  const std::int64_t count = mass_pattern->count();
  return index == 0 ? SparseAccess::make(mass_pattern, masses(Slice{0, count}))
                    : sparse::diag(masses(Slice{count, none}));
}

sparse::Matrix SparseJacobians::operator()(const Function& f, const Tensor& x) {
  if (!of_present_)
    of_present_ = sparse::jacobian([this](const Tensor& at) { return present_(at); });
  present_ = f;
  return of_present_(x);
}

BlockMatrix::BlockMatrix(const double* dense, std::size_t width)
    : width_(width), is_identity_(dense == nullptr) {
  for (std::size_t i = 0; !is_identity_ && i < width * width; ++i) {
    if (dense[i] != 0) elements_.push_back({i / width, i % width, dense[i]});
  }
}

BlockMatrix::BlockMatrix(const sparse::Matrix& matrix)
    : width_(matrix.shape()[0]), is_identity_(false) {
  const Doubles values = doubles_of(matrix.values());
  SparseAccess::pattern(matrix)->for_each([&](std::size_t at, std::size_t i, std::size_t j) {
    if (values[at] != 0) elements_.push_back({i, j, values[at]});
  });
}

sparse::Matrix BlockMatrix::to_sparse() const {
  const auto n = static_cast<std::int64_t>(width_);
  if (is_identity_) return sparse::diag(ones({n}, float64));
  Int32s rows, columns;
  Doubles values;
  for (const Element& e : elements_) {
    rows.push_back(static_cast<std::int32_t>(e.row));
    columns.push_back(static_cast<std::int32_t>(e.column));
    values.push_back(e.value);
  }
  return {index_tensor(rows),
          index_tensor(columns),
          tensor_of("odeint", values, float64, {values.size()}),
          {n, n}};
}

System::System(std::size_t block_width, const Tensor& masses, const Settings& settings)
    : width(block_width),
      has_mass(masses.size() > 0),
      mass(has_mass ? matrix_in(masses, 0, width, settings) : BlockMatrix(nullptr, width)),
      constraints(has_mass ? matrix_in(masses, 1, width, settings) : BlockMatrix(nullptr, 0)) {}

Tolerances::Tolerances(const Settings& settings, std::size_t width, bool steer)
    : rtol_(settings.rtol),
      atol_(settings.atol),
      width_(width),
      averages_tangents_(steer && width > most_judged_singly),
      share_of_peak_(
          std::max(rtol_ * (averages_tangents_ ? 1 : 1e-4), 16 * epsilon_of(settings.dtype))) {}

double Tolerances::measure(const Doubles& x, const Doubles& before, const Doubles& after) const {
  double result = 0;
  for (std::size_t block = 0, first = 0; first < x.size(); ++block, first += width_) {
    const double atol = atols_[block];
    const Magnitudes ratios = magnitudes_of(width_, [&](std::size_t i) {
      const double size = std::max(std::abs(before[first + i]), std::abs(after[first + i]));
      return x[first + i] / (atol + rtol_ * size) + 0 * after[first + i];
    });
    if (std::isnan(ratios.sum)) return NAN;
    const bool averages = block > 0 && averages_tangents_;
    result = std::max(result, averages ? ratios.sum / static_cast<double>(width_) : ratios.largest);
  }
  return result;
}

void Tolerances::note_peaks(const Doubles& y) {
  if (y.empty()) return;
  atols_.resize(y.size() / width_, atol_);
  for (std::size_t block = 1; block < atols_.size(); ++block) {
    const double* tangent = &y[block * width_];
    const double peak = magnitudes_of(width_, [&](std::size_t i) { return tangent[i]; }).largest;
    atols_[block] = std::max(atol_, share_of_peak_ * peak);
  }
}

}  // namespace xtape::detail::ode
