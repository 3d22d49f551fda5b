// Frames, short-time transforms, windows and the mel matrix.
#include <cmath>

#include "support/shorthands.hpp"
#include "xtape/compile.hpp"
#include "xtape/spectral.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {

using namespace spectral;

TEST_CASE("a frame that would pass the end is left out, or padded") {
  const Tensor x = range(1.0, 7.0);
  CHECK_VALUES(frame(x, 3, 2), {1, 2, 3, 3, 4, 5});
  CHECK_VALUES(frame(x, 3, 2, true), {1, 2, 3, 3, 4, 5, 5, 6, 0});
  CHECK_VALUES(frame(x, 1, 4, true), {1, 5});
  CHECK(frame(x, 7, 1).shape() == Shape{0, 7});
  CHECK(stft(x, 7, 1).shape() == Shape{0, 5});
  CHECK_TENSOR(slope([](const Tensor& v) { return abs(stft(v, 7, 1)); }, x), zeros_like(x));
  CHECK(slope([](const Tensor& v) { return overlap_and_add(v, 2); }, zeros({0, 3})).shape() ==
        Shape{0, 3});
}

TEST_CASE("inverse_stft gives back all but the ends of a signal, for any window and step") {
  random::set_seed(1);
  const Tensor x = random::normal({2, 1000}, float64);
  for (const std::int64_t step : {16, 25, 37}) {
    for (const StftOptions& options :
         {StftOptions{}, StftOptions{101, kaiser_window(100, 5, float64), true}}) {
      const Tensor y = inverse_stft(stft(x, 100, step, options), 100, step, options);
      const Slice covered{100 - step, std::min<std::int64_t>(1000, y.dim(-1) - 100 + step)};
      CHECK_TENSOR(y(all, covered), x(all, covered), 1e-13);
    }
  }
  // A Hann window starts at 0, so frames that do not overlap lose their first samples.
  CHECK_VALUES(inverse_stft(stft(ones({8}), 4, 4), 4, 4), {0, 1, 1, 1, 0, 1, 1, 1}, 1e-6);
}

TEST_CASE("a window can be learned") {
  random::set_seed(2);
  const Tensor x = random::normal({14}, float64);
  const auto filtered = [&](const Tensors& window) {
    const StftOptions options{none, window[0]};
    return Tensors{inverse_stft(square(stft(x, 6, 4, options)), 6, 4, options)};
  };
  CHECK_NOTHROW(check_gradients(filtered, {hamming_window(6, {true, float64})}, 2));
}

TEST_CASE("a filter's gradient is the same mapped and compiled") {
  random::set_seed(3);
  const Function slope_of_filter = grad([](const Tensor& x) {
    const Tensor spectra = stft(x * 2, 12, 5) * rfftfreq(16, 1, float64);
    return reduce_sum(sin(dct(inverse_stft(spectra, 12, 5), {4, none, 0, Norm::ortho})));
  });
  const auto quick = compile(vmap(slope_of_filter, {{}, 0, true}), {true});
  for (int call = 0; call < 3; ++call) {
    const Tensor signals = random::normal({3, 50}, float64);
    CHECK_TENSOR(quick(signals)[1], slope_of_filter(signals[1]), 1e-13);
  }
}

TEST_CASE("windows") {
  CHECK_VALUES(hann_window(4), {0, 0.5, 1, 0.5}, 1e-7);
  CHECK_VALUES(hann_window(4, {false, float64}), {0, 0.75, 0.75, 0}, 1e-15);
  CHECK_VALUES(hann_window(5), {0, 0.5, 1, 0.5, 0}, 1e-7);
  CHECK_VALUES(hamming_window(4), {0.08, 0.54, 1, 0.54}, 1e-7);
  CHECK_VALUES(hann_window(1), {1});
  CHECK_VALUES(kaiser_window(3, 0), {1, 1, 1});
  // I0(1) and I0(2).
  CHECK_VALUES(kaiser_window(3, 1, float64)[0], {1 / 1.2660658777520084}, 1e-15);
  CHECK_VALUES(kaiser_window(11, 2.5, float64)[2] / kaiser_window(11, 2.5, float64)[0],
               {2.2795853023360673}, 1e-15);
}

TEST_CASE("the mel matrix is triangles between evenly spaced mels") {
  const Tensor matrix = linear_to_mel_weight_matrix(6, 65, 16000, 300, 7000, float64);
  REQUIRE(matrix.shape() == Shape{65, 6});
  const auto mel = [](const Tensor& hertz) { return 2595 * log(1 + hertz / 700) / std::log(10); };
  const Tensor bins = mel(rfftfreq(128, 1.0 / 16000, float64))(all, newaxis);
  const Tensor edges =
      linspace(mel(constant(300.0)).item<double>(), mel(constant(7000.0)).item<double>(), 8);
  const Tensor low = edges(Slice{0, 6}), peak = edges(Slice{1, 7}), high = edges(Slice{2, 8});
  CHECK_TENSOR(matrix,
               maximum(0, minimum((bins - low) / (peak - low), (high - bins) / (high - peak))),
               1e-13);
}

TEST_CASE("the short-time functions name what they cannot take") {
  const Tensor x = zeros({32});
  CHECK_ERROR(ValueError, "stft: frame_step must be at least 1, got 0", stft(x, 8, 0));
  CHECK_ERROR(ValueError, "frame: frame_length must be at least 1", frame(x, -1, 2));
  CHECK_ERROR(ValueError, "fft_length must be at least 8, got 4", stft(x, 8, 2, {4}));
  CHECK_ERROR(ShapeError, "window must have shape [8]", stft(x, 8, 2, {none, ones({4})}));
  CHECK_ERROR(TypeError, "the window", stft(x, 8, 2, {none, ones({8}, float64)}));
  CHECK_ERROR(ShapeError, "gives 5 frequencies", inverse_stft(stft(x, 8, 2, {16}), 8, 2));
  CHECK_ERROR(ShapeError, "rank of at least 2", overlap_and_add(x, 2));
  CHECK_ERROR(ShapeError, "span too much", overlap_and_add(zeros({3, 2}), INT64_MAX));
  CHECK_ERROR(TypeError, "hann_window: ", hann_window(4, {true, int32}));
  CHECK_ERROR(ValueError, "beta", kaiser_window(4, not_a_number));
  CHECK_ERROR(ValueError, "sample_rate / 2", linear_to_mel_weight_matrix(4, 9, 8000, 0, 5000));
}

}  // namespace xtape::testing
