// Rows for the spectral ops, and the functions made of them. Each reference is a defining sum.
#include <cmath>

#include "op_table/op_case.hpp"
#include "xtape/spectral.hpp"

namespace xtape::testing {
namespace {

using std::int64_t;
using Weight = std::function<Number(int64_t k, int64_t j)>;

// Term k along `axis` is the sum of `weight(k, j)` times the elements j that are below `used`.
Array summed(const Array& x, std::size_t axis, int64_t terms, int64_t used, const Weight& weight) {
  Position shape = x.shape;
  shape[axis] = terms;
  return {shape, [&](const Position& p) {
            Number sum = 0;
            Position from = p;
            for (int64_t j = 0; j < std::min(used, x.shape[axis]); ++j) {
              from[axis] = j;
              sum += weight(p[axis], j) * x.at(from);
            }
            return sum;
          }};
}

Number turn(int64_t numerator, int64_t denominator) {
  return std::polar(1.0,
                    2 * M_PI * static_cast<double>(numerator) / static_cast<double>(denominator));
}

using Transform = Array(const Array& x, std::size_t axis, int64_t n);

Array forward(const Array& x, std::size_t axis, int64_t n) {
  return summed(x, axis, n, n, [&](int64_t k, int64_t j) { return turn(-k * j, n); });
}

Array inverse(const Array& x, std::size_t axis, int64_t n) {
  return summed(x, axis, n, n,
                [&](int64_t k, int64_t j) { return turn(k * j, n) / static_cast<double>(n); });
}

Array real_forward(const Array& x, std::size_t axis, int64_t n) {
  return summed(x, axis, n / 2 + 1, n, [&](int64_t k, int64_t j) { return turn(-k * j, n); });
}

Array real_inverse(const Array& x, std::size_t axis, int64_t n) {
  Array sums = summed(x, axis, n, n / 2 + 1, [&](int64_t j, int64_t k) {
    return turn(k * j, n) * (k == 0 || 2 * k == n ? 1.0 : 2.0) / static_cast<double>(n);
  });
  for (Number& sum : sums.values) sum = sum.real();
  return sums;
}

Array cosine(const Array& x, std::size_t axis, int64_t n, int type) {
  return summed(x, axis, n, n, [&](int64_t k, int64_t j) {
    if (type == 1) return (j == 0 || j == n - 1 ? 1 : 2) * turn(k * j, 2 * (n - 1)).real();
    if (type == 2) return 2 * turn(k * (2 * j + 1), 4 * n).real();
    if (type == 3) return (j == 0 ? 1 : 2) * turn(j * (2 * k + 1), 4 * n).real();
    return 2 * turn((2 * k + 1) * (2 * j + 1), 8 * n).real();
  });
}

// Of a batch of signals.
Array framed(const Array& x, int64_t length, int64_t step) {
  return {{x.shape[0], (x.shape[1] - length) / step + 1, length}, [&](const Position& p) {
            return x.at({p[0], p[1] * step + p[2]});
          }};
}

Array overlapped(const Array& frames, int64_t step) {
  Array sums({frames.shape[0], (frames.shape[1] - 1) * step + frames.shape[2]});
  for_each_position(frames.shape, [&](const Position& p) {
    sums.at({p[0], p[1] * step + p[2]}) += frames.at(p);
  });
  return sums;
}

// The first elements of each frame, times `weights`.
Array weighted(const Array& frames, const std::vector<double>& weights) {
  const auto length = static_cast<int64_t>(weights.size());
  return summed(frames, 2, length, length,
                [&](int64_t k, int64_t j) { return k == j ? weights[k] : 0; });
}

OpCase row(const std::string& op, const std::string& peers, const Position& shape, Attrs attrs,
           const std::function<Array(const Array&)>& expected) {
  OpCase made{op, peers, peers, {{shape}}, std::move(attrs), {}};
  made.reference = [=](const Arrays& in, DType /*unused*/) { return Arrays{expected(in[0])}; };
  return made;
}

// A function that is made of `op`, and takes the same dtypes.
OpCase built_on(const std::string& op, const Position& shape,
                const std::function<Tensor(const Tensor&)>& f,
                const std::function<Array(const Array&)>& expected) {
  OpCase made = row(op, "", shape, {}, expected);
  made.run = [=](const Tensors& in) { return Tensors{f(in[0])}; };
  made.slack = 2;
  return made;
}

void add_fourier_rows(std::vector<OpCase>& rows) {
  const std::tuple<const char*, const char*, Transform*> ops[] = {
      {"FFT", "fft.fft", forward},
      {"IFFT", "fft.ifft", inverse},
      {"RFFT", "fft.rfft", real_forward},
      {"IRFFT", "fft.irfft", real_inverse}};
  for (const auto& [op, peers, sum] : ops) {
    const int64_t whole = sum == real_inverse ? 10 : 6;
    rows.push_back(row(op, peers, {2, 6}, {},
                       [whole, sum = sum](const Array& x) { return sum(x, 1, whole); }));
    for (const int64_t n : {1, 3, 4, 11, 12}) {
      rows.push_back(row(op, peers, {5, 4}, {{"fft_length", n}, {"axis", int64_t{0}}},
                         [n, sum = sum](const Array& x) { return sum(x, 0, n); }));
    }
  }
}

void add_rows_of_several_axes(std::vector<OpCase>& rows) {
  const spectral::FftnOptions options{{2, 0}, {3, 4}};
  const auto add = [&](const char* op, decltype(&spectral::fftn) f,
                       const std::function<Array(const Array&)>& expected) {
    rows.push_back(built_on(
        op, {3, 2, 4}, [=](const Tensor& x) { return f(x, options); }, expected));
  };
  add("FFT", spectral::fftn, [](const Array& x) { return forward(forward(x, 0, 4), 2, 3); });
  add("IFFT", spectral::ifftn, [](const Array& x) { return inverse(inverse(x, 0, 4), 2, 3); });
  add("RFFT", spectral::rfftn, [](const Array& x) { return forward(real_forward(x, 0, 4), 2, 3); });
  add("IRFFT", spectral::irfftn,
      [](const Array& x) { return real_inverse(inverse(x, 2, 3), 0, 4); });
}

void add_cosine_rows(std::vector<OpCase>& rows) {
  for (int type = 1; type <= 4; ++type) {
    for (const int64_t n : {2, 5}) {
      rows.push_back(built_on(
          "RFFT", {4, 2},
          [=](const Tensor& x) {
            return spectral::dct(x, {type, n, 0});
          },
          [=](const Array& x) { return cosine(x, 0, n, type); }));
    }
  }
}

void add_short_time_rows(std::vector<OpCase>& rows) {
  for (const int64_t step : {2, 4}) {
    OpCase& frames = rows.emplace_back(row("Frame", "", {2, 8},
                                           {{"frame_length", int64_t{3}}, {"frame_step", step}},
                                           [=](const Array& x) { return framed(x, 3, step); }));
    frames.numpy = "lib.stride_tricks.sliding_window_view", frames.pytorch = "Tensor.unfold";
    rows.push_back(row("OverlapAndAdd", "", {2, 3, 3}, {{"frame_step", step}},
                       [=](const Array& x) { return overlapped(x, step); }));
  }
  rows.push_back(built_on(
      "RFFT", {2, 9}, [](const Tensor& x) { return spectral::stft(x, 4, 2, {6}); },
      [](const Array& x) {
        return real_forward(weighted(framed(x, 4, 2), {0, 0.5, 1, 0.5}), 2, 6);
      }));
  rows.push_back(built_on(
      "IRFFT", {2, 3, 4}, [](const Tensor& x) { return spectral::inverse_stft(x, 4, 2, {6}); },
      [](const Array& x) {
        return overlapped(weighted(real_inverse(x, 2, 6), {0, 1, 1, 1}), 2);
      }));
}

const Rows rows([] {
  std::vector<OpCase> all_rows;
  add_fourier_rows(all_rows);
  add_rows_of_several_axes(all_rows);
  add_cosine_rows(all_rows);
  add_short_time_rows(all_rows);
  return all_rows;
}());

}  // namespace
}  // namespace xtape::testing
