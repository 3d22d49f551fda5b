#include "sparse/cholesky.hpp"

#include <algorithm>

#include "linalg/blocked.hpp"
#include "ops/product/gemm.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;
using std::int64_t;
using Panel = Supernodes::Panel;

// A product has this many rows at most, so that little of it lies below the diagonal.
constexpr int64_t band = 48;

// Takes from a panel what an earlier one's rows contribute. `positions` says where each column is
// in the target, and the other two are working space.
void subtract_overlap(const Supernodes& plan, Supernodes::Overlap overlap, double* factor,
                      const int32_t* positions, int32_t* places, double* products) {
  const Panel &source = plan.panels[overlap.source], &target = plan.panels[overlap.target];
  const int32_t* columns = &plan.columns[source.columns];
  const int64_t width = source.width;
  for (int64_t j = overlap.begin; j < width; ++j) places[j] = positions[columns[j]];
  for (int64_t first = overlap.begin; first < overlap.end; first += band) {
    const int64_t rows = std::min(band, overlap.end - first), length = width - first;
    const Matrix<double> u{factor + source.values + first, width, 1};
    gemm(rows, length, source.height, u.transposed(), u, products, length);
    for (int64_t i = 0; i < rows; ++i) {
      double* row = factor + target.values + int64_t{places[first + i]} * target.width;
      const double* terms = products + i * length;
#pragma GCC unroll 4
      for (int64_t j = i; j < length; ++j) row[places[first + j]] -= terms[j];
    }
  }
}

// Four sums, which do not wait for each other.
double dot(const double* x, const double* y, int64_t count) {
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int k = 0; k < 4; ++k) sums[k] += x[i + k] * y[i + k];
  }
  for (; i < count; ++i) sums[0] += x[i] * y[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace

SparseCholesky::SparseCholesky(std::shared_ptr<const Supernodes> plan, const double* values)
    : plan_(std::move(plan)), factor_(plan_->size) {
  std::fill_n(factor_.data(), plan_->size, 0.0);
  for (std::size_t at = 0; at < plan_->places.size(); ++at) factor_[plan_->places[at]] = values[at];
  for (const Panel& panel : plan_->panels) widest_ = std::max(widest_, panel.width);
  Int32s positions(plan_->order.size()), places(widest_);
  const Scratch<double> products(band * widest_);
  auto overlap = plan_->overlaps.begin();
  for (const Panel& panel : plan_->panels) {
    for (int32_t j = 0; j < panel.width; ++j) positions[plan_->columns[panel.columns + j]] = j;
    for (; overlap != plan_->overlaps.end() && &plan_->panels[overlap->target] == &panel;
         ++overlap) {
      subtract_overlap(*plan_, *overlap, factor_.data(), positions.data(), places.data(),
                       products.data());
    }
    double* u = factor_.data() + panel.values;
    const int64_t done = factor_cholesky(u, panel.width, panel.height);
    if (done < panel.height) {
      stopped_at_ = panel.first + static_cast<int32_t>(done);
      return;
    }
    if (panel.width == panel.height) continue;
    solve_triangle<double>({{u, 1, panel.width}, true}, panel.height, u + panel.height, panel.width,
                           panel.width - panel.height);
  }
}

std::vector<double> SparseCholesky::pivots() const {
  std::vector<double> found;
  for (const Panel& panel : plan_->panels) {
    for (int64_t i = 0; i < panel.height; ++i) {
      const double diagonal = factor_[panel.values + i * panel.width + i];
      const bool has_stopped = panel.first + i == stopped_at_;
      found.push_back(has_stopped ? diagonal : diagonal * diagonal);
      if (has_stopped) return found;
    }
  }
  return found;
}

void SparseCholesky::solve(std::vector<double>& b, bool /*transposed*/) const {
  std::vector<double> scratch(widest_);
  double* __restrict const x = scratch.data();
  const auto gather = [&](const Panel& panel) {
    for (int64_t j = 0; j < panel.width; ++j) x[j] = b[plan_->columns[panel.columns + j]];
  };
  for (const Panel& panel : plan_->panels) {
    gather(panel);
    for (int64_t i = 0, width = panel.width; i < panel.height; ++i) {
      const double* row = factor_.data() + panel.values + i * width;
      const double known = x[i] /= row[i];
      for (int64_t j = i + 1; j < width; ++j) x[j] -= known * row[j];
    }
    for (int64_t j = 0; j < panel.width; ++j) b[plan_->columns[panel.columns + j]] = x[j];
  }
  for (auto panel = plan_->panels.rbegin(); panel != plan_->panels.rend(); ++panel) {
    gather(*panel);
    for (int64_t i = panel->height; i-- > 0;) {
      const double* row = factor_.data() + panel->values + i * panel->width;
      b[panel->first + i] = x[i] =
          (x[i] - dot(row + i + 1, x + i + 1, panel->width - i - 1)) / row[i];
    }
  }
}

}  // namespace xtape::detail
