#include "spectral/plan.hpp"

#include <algorithm>
#include <limits>
#include <memory>

#include "core/parallel.hpp"
#include "core/per_thread.hpp"
#include "core/pool.hpp"
#include "spectral/passes.hpp"

namespace xtape::detail {
namespace {

using kernels::FourierKernels;
using kernels::Width;
using std::int64_t;

template <class T>
using OwnPlan = std::unique_ptr<const FourierPlan<T>>;

template <class T>
OwnPlan<T> make_plan(PlanKind kind, int64_t length);

template <class T>
const FourierKernels<T>& kernels_of(Width width) {
  return kernels::fourier_kernels(width).of<T>();
}

int64_t panels_in(int64_t count, int64_t lanes) { return (count + lanes - 1) / lanes; }

template <class T>
int64_t panel_size(const FourierKernels<T>& kernels, int64_t length) {
  return kernels.lanes * (2 * length + kernels.lanes);
}

// Sequence `index` alone.
template <class T>
Sequences<T> one_of(Sequences<T> rows, int64_t index) {
  rows.out += index * rows.out_stride;
  rows.in += index * rows.in_stride;
  rows.count = 1;
  return rows;
}

template <class T>
std::vector<T> untangling_twiddles(int64_t real_length) {
  std::vector<T> twiddles;
  twiddles.reserve(real_length / 2 + 2);
  for (int64_t k = 0; k <= real_length / 4; ++k) {
    append(twiddles, root_of_unity(4 * k + real_length, 4 * real_length));
  }
  return twiddles;
}

// Each lane has a sequence of its own. Both widths of the kernels give the same bits.
template <class T>
class LanePlan : public FourierPlan<T> {
 public:
  LanePlan(PlanKind kind, int64_t length)
      : kind_(kind), tables_(kind == PlanKind::real_rows ? length / 2 : length) {
    if (kind == PlanKind::real_rows) real_twiddles_ = untangling_twiddles<T>(length);
  }

  void run(const Sequences<T>& sequences) const override {
    const kernels::Passes<T> passes = tables_.passes();
    const bool fills_wide = passes.length >= 8 && sequences.count >= most_lanes;
    const auto& kernels = kernels_of<T>(fills_wide ? Width::wide : Width::narrow);
    const Scratch<T> panel(panel_size(kernels, passes.length));
    if (kind_ == PlanKind::complex_columns) return kernels.columns(passes, sequences, panel.data());
    const T* real_twiddles = kind_ == PlanKind::real_rows ? real_twiddles_.data() : nullptr;
    kernels.rows(passes, sequences, real_twiddles, panel.data());
  }

 private:
  PlanKind kind_;
  PassTables<T> tables_;
  std::vector<T> real_twiddles_;
};

// One sequence fills the lanes, as a matrix that is nearly square. It crosses memory twice.
template <class T>
class SplitPlan : public FourierPlan<T> {
 public:
  explicit SplitPlan(int64_t length)
      : height_(best_height(length)), width_(length / height_), columns_(height_), rows_(width_) {
    const int64_t lanes = kernels_.lanes;
    lane_twiddles_.resize(2 * lanes * height_);
    for (int64_t row = 0; row < height_; ++row) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const std::complex<double> root = root_of_unity(row * lane, length);
        lane_twiddles_[2 * row * lanes + lane] = static_cast<T>(root.real());
        lane_twiddles_[(2 * row + 1) * lanes + lane] = static_cast<T>(root.imag());
      }
    }
    for (int64_t column = 0; column < width_; column += lanes) {
      for (int64_t row = 0; row < height_; ++row) {
        append(panel_twiddles_, root_of_unity(row * column, length));
      }
    }
  }

  void run(const Sequences<T>& rows) const override {
    const int64_t lanes = kernels_.lanes;
    const int64_t column_panels = panels_in(width_, lanes), row_panels = panels_in(height_, lanes);
    const kernels::Split<T> split = {columns_.passes(), rows_.passes(), lane_twiddles_.data(),
                                     panel_twiddles_.data(), 2 * lanes * lanes * column_panels};
    const Scratch<T> middle(row_panels * split.middle_stride);
    for (int64_t index = 0; index < rows.count; ++index) {
      const Sequences<T> one = one_of(rows, index);
      parallel_for(column_panels, nanoseconds_a_panel(height_), [&](int64_t begin, int64_t end) {
        const Scratch<T> panel(panel_size(kernels_, height_));
        kernels_.first_half(split, one, middle.data(), begin, end, panel.data());
      });
      parallel_for(row_panels, nanoseconds_a_panel(width_), [&](int64_t begin, int64_t end) {
        kernels_.second_half(split, one, middle.data(), begin, end);
      });
    }
  }

 private:
  // Of the shapes within a factor of four of a square's sides, the one with the least padding.
  int64_t best_height(int64_t length) const {
    int64_t best = 0, least = std::numeric_limits<int64_t>::max();
    auto height = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
    for (; best == 0 || 16 * height * height >= length; --height) {
      if (length % height != 0) continue;
      const int64_t width = length / height, lanes = kernels_.lanes;
      const int64_t registers = height * panels_in(width, lanes) + width * panels_in(height, lanes);
      if (registers < least) best = height, least = registers;
    }
    return best;
  }

  // Understated, since what one thread leaves in its cache the other has to fetch.
  double nanoseconds_a_panel(int64_t length) const {
    return fourier_nanoseconds<T>(length * kernels_.lanes) / 4;
  }

  const FourierKernels<T>& kernels_ = kernels_of<T>(Width::wide);
  int64_t height_, width_;
  PassTables<T> columns_, rows_;
  std::vector<T> lane_twiddles_, panel_twiddles_;
};

// Bluestein's method, for a length with a large prime factor. As 2 j k = j^2 + k^2 - (k - j)^2, a
// transform is a convolution with a chirp, which may be padded to a length that is quick.
template <class T>
class ChirpPlan : public FourierPlan<T> {
 public:
  explicit ChirpPlan(int64_t length)
      : length_(length),
        padded_(quick_length(2 * length - 1)),
        inner_(std::make_unique<SplitPlan<T>>(padded_)),
        spectrum_(2 * padded_) {
    chirp_.reserve(2 * length);
    for (int64_t j = 0, square = 0; j < length; square = (square + 2 * j++ + 1) % (2 * length)) {
      append(chirp_, root_of_unity(square, 2 * length));
      for (const int64_t place : {j, (padded_ - j) % padded_}) {
        spectrum_[2 * place] = chirp_[2 * j];
        spectrum_[2 * place + 1] = -chirp_[2 * j + 1];
      }
    }
    const auto scale = static_cast<T>(1 / static_cast<double>(padded_));
    inner_->run({spectrum_.data(), spectrum_.data(), 0, 0, 1, false, scale});
  }

  void run(const Sequences<T>& rows) const override {
    const auto modulate = kernels_of<T>(Width::wide).modulate;
    const Scratch<T> scratch(2 * padded_);
    T* const work = scratch.data();
    for (int64_t index = 0; index < rows.count; ++index) {
      const Sequences<T> one = one_of(rows, index);
      modulate(work, false, one.in, one.inverse, chirp_.data(), length_, 1);
      std::fill(work + 2 * length_, work + 2 * padded_, T{0});
      inner_->run({work, work, 0, 0, 1, false, 1});
      modulate(work, false, work, false, spectrum_.data(), padded_, 1);
      inner_->run({work, work, 0, 0, 1, true, 1});
      modulate(one.out, one.inverse, work, false, chirp_.data(), length_, one.scale);
    }
  }

 private:
  // A power of two times a small odd number, which splits into whole panels.
  static int64_t quick_length(int64_t least) {
    int64_t best = std::numeric_limits<int64_t>::max();
    for (const int64_t odd : {1, 3, 5, 7, 9}) {
      int64_t length = odd * most_lanes * most_lanes;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
    return best;
  }

  int64_t length_, padded_;
  OwnPlan<T> inner_;
  std::vector<T> chirp_, spectrum_;
};

// Reals in pairs are a complex sequence of half the length.
template <class T>
class EvenRealPlan : public FourierPlan<T> {
 public:
  explicit EvenRealPlan(int64_t length)
      : half_(length / 2),
        inner_(make_plan<T>(PlanKind::complex_rows, half_)),
        twiddles_(untangling_twiddles<T>(length)) {}

  void run(const Sequences<T>& rows) const override {
    const auto untangle = kernels_of<T>(Width::wide).untangle;
    Sequences<T> first = rows, second = rows;
    second.in = rows.out;
    second.in_stride = rows.out_stride;
    if (rows.inverse) {
      second.scale = 1;
      untangle(first, half_, twiddles_.data());
      inner_->run(second);
    } else {
      first.scale = 1;
      inner_->run(first);
      untangle(second, half_, twiddles_.data());
    }
  }

 private:
  int64_t half_;
  OwnPlan<T> inner_;
  std::vector<T> twiddles_;
};

// A whole complex transform. Two sequences could share one, but a NaN would then spoil both.
template <class T>
class OddRealPlan : public FourierPlan<T> {
 public:
  explicit OddRealPlan(int64_t length)
      : length_(length), inner_(make_plan<T>(PlanKind::complex_rows, length)) {}

  void run(const Sequences<T>& rows) const override {
    const int64_t stride = 2 * length_;
    const Scratch<T> work(stride * rows.count);
    for (int64_t index = 0; index < rows.count; ++index) {
      const T* in = one_of(rows, index).in;
      rows.inverse ? mirror(&work[index * stride], in) : widen(&work[index * stride], in);
    }
    inner_->run({work.data(), work.data(), stride, stride, rows.count, rows.inverse, rows.scale});
    for (int64_t index = 0; index < rows.count; ++index) {
      T* out = one_of(rows, index).out;
      const T* terms = &work[index * stride];
      if (rows.inverse) {
        for (int64_t j = 0; j < length_; ++j) out[j] = terms[2 * j];
      } else {
        std::copy_n(terms, length_ + 1, out);
        out[1] = 0;
      }
    }
  }

 private:
  void widen(T* to, const T* reals) const {
    for (int64_t j = 0; j < length_; ++j) to[2 * j] = reals[j], to[2 * j + 1] = 0;
  }

  void mirror(T* to, const T* terms) const {
    std::copy_n(terms, length_ + 1, to);
    to[1] = 0;
    for (int64_t k = 1; k <= length_ / 2; ++k) {
      to[2 * (length_ - k)] = terms[2 * k];
      to[2 * (length_ - k) + 1] = -terms[2 * k + 1];
    }
  }

  int64_t length_;
  OwnPlan<T> inner_;
};

template <class T>
OwnPlan<T> make_plan(PlanKind kind, int64_t length) {
  const bool is_real = kind == PlanKind::real_rows;
  if (is_real && length % 2 != 0) return std::make_unique<OddRealPlan<T>>(length);
  const bool fills_a_square = length / (is_real ? 2 : 1) >= most_lanes * most_lanes;
  if (is_smooth(length) && (!fills_a_square || kind == PlanKind::complex_columns)) {
    return std::make_unique<LanePlan<T>>(kind, length);
  }
  if (is_real) return std::make_unique<EvenRealPlan<T>>(length);
  if (is_smooth(length)) return std::make_unique<SplitPlan<T>>(length);
  return std::make_unique<ChirpPlan<T>>(length);
}

// The plans that a thread has used lately, the latest first.
template <class T>
class PlanCache {
 public:
  const FourierPlan<T>& find(PlanKind kind, int64_t length) {
    auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      return entry.length == length && entry.kind == kind;
    });
    if (found == entries_.end()) {
      make_room();
      found = entries_.insert(entries_.end(), {kind, length, make_plan<T>(kind, length)});
    }
    std::rotate(entries_.begin(), found, found + 1);
    return *entries_.front().plan;
  }

 private:
  struct Entry {
    PlanKind kind;
    int64_t length;
    OwnPlan<T> plan;
  };

  // The two latest always stay, so that a loop over a few huge transforms plans each once.
  void make_room() {
    constexpr std::size_t least_kept = 2, most_kept = 31;
    constexpr int64_t most_points = int64_t{1} << 22;
    std::size_t kept = 0;
    for (int64_t points = 0; kept < std::min(entries_.size(), most_kept); ++kept) {
      points += entries_[kept].length;
      if (kept >= least_kept && points > most_points) break;
    }
    entries_.resize(kept);
  }

  std::vector<Entry> entries_;
};

}  // namespace

template <class T>
const FourierPlan<T>& fourier_plan(PlanKind kind, int64_t length) {
  return PerThread<PlanCache<T>>::get().find(kind, length);
}

template const FourierPlan<float>& fourier_plan(PlanKind, int64_t);
template const FourierPlan<double>& fourier_plan(PlanKind, int64_t);

}  // namespace xtape::detail
