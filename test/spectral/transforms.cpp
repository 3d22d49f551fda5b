// Batches, axes, edges and errors of the Fourier and cosine transforms.
#include <thread>

#include "support/shorthands.hpp"
#include "xtape/matmul.hpp"
#include "xtape/spectral.hpp"

namespace xtape::testing {
namespace {

using namespace spectral;
using std::int64_t;

Tensor noise(const Shape& shape, DType part = float32) {
  return complex(random::normal(shape, part), random::normal(shape, part));
}

// One or two for each kind of plan.
constexpr int64_t lengths[] = {1, 2, 7, 12, 64, 67, 134, 255, 256, 600, 1024};

}  // namespace

TEST_CASE("a sequence has the same bits alone and in a batch, whatever its neighbours hold") {
  random::set_seed(1);
  for (const DType part : {float32, float64}) {
    for (const int64_t n : lengths) {
      INFO("length " << n << " in " << part);
      const Tensor z = where(range(37)(all, newaxis) == 20, not_a_number, noise({37, n}, part));
      for (const Function& f : std::vector<Function>{
               [](const Tensor& x) { return fft(x); }, [](const Tensor& x) { return ifft(x); },
               [](const Tensor& x) { return rfft(real(x)); },
               [&](const Tensor& x) { return irfft(x, {n}); }}) {
        const Tensor together = f(z);
        for (const int row : {0, 19, 21, 36}) CHECK(same_bits(together[row], f(z[row])));
      }
    }
  }
}

TEST_CASE("transforms have the same bits on any view and any number of threads") {
  random::set_seed(2);
  for (const Shape& shape : {Shape{300, 100}, Shape{1, 1 << 17}, Shape{2, 40009}}) {
    check_reproducible([](const Tensor& x) { return fftn(x); }, noise(shape));
    check_reproducible([](const Tensor& x) { return irfftn(rfftn(x)); }, random::normal(shape));
  }
}

TEST_CASE("an inner axis is transformed as the last is") {
  random::set_seed(3);
  for (const DType part : {float32, float64}) {
    const double tolerance = part == float32 ? 1e-5 : 1e-13;
    for (const int64_t n : lengths) {
      for (const int64_t width : {1, 3, 5, 35}) {
        INFO(n << " by " << width << " in " << part);
        const Tensor z = noise({2, n, width}, part);
        for (const auto f : {fft, ifft, rfft, irfft}) {
          const Tensor x = f == rfft ? real(z) : z;
          CHECK_TENSOR(transpose(f(x, {n, 1, Norm::ortho}), {0, 2, 1}),
                       f(contiguous(transpose(x, {0, 2, 1})), {n, -1, Norm::ortho}), tolerance);
        }
      }
    }
  }
}

TEST_CASE("irfft ignores the imaginary parts at zero and at the Nyquist frequency") {
  random::set_seed(4);
  for (const int64_t n : lengths) {
    INFO("length " << n);
    const Tensor k = range(n / 2 + 1), is_end = k == 0 || 2 * k == n;
    const Tensor z = noise({n / 2 + 1}, float64);
    const auto signal = [&](const Tensor& terms) { return irfft(terms, {n}); };
    CHECK(same_bits(signal(complex(real(z), where(is_end, not_a_number, imag(z)))), signal(z)));
    const Tensor gradient = slope([&](const Tensor& terms) { return sin(signal(terms)); }, z);
    CHECK(bool(reduce_all(boolean_mask(imag(gradient), is_end) == 0)));
  }
}

TEST_CASE("a cropped or padded transform's gradient has its input's shape and dtype") {
  const Tensor x = floats({1, 2, 3, 4, 5}, float64);
  CHECK_TENSOR(slope([](const Tensor& v) { return real(fft(v, {3})[0]); }, x),
               floats({1, 1, 1, 0, 0}, float64), 1e-15);
  CHECK_TENSOR(slope([](const Tensor& v) { return real(rfft(v, {8})[4]); }, x),
               floats({1, -1, 1, -1, 1}, float64), 1e-15);
}

TEST_CASE("each norm undoes itself, and ortho keeps the sum of squares") {
  random::set_seed(5);
  const Tensor x = random::normal({3, 6, 5}, float64);
  for (const Norm scaling : {Norm::backward, Norm::ortho, Norm::forward}) {
    CHECK_TENSOR(real(ifftn(fftn(x, {all, {}, scaling}), {all, {}, scaling})), x, 1e-14);
    const FftnOptions options{{2, 0}, {5, 3}, scaling};
    CHECK(rfftn(x, options).shape() == Shape{2, 6, 5});
    CHECK_TENSOR(irfftn(rfftn(x, options), options), x, 1e-14);
    for (int type = 1; type <= 4; ++type) {
      CHECK_TENSOR(idct(dct(x, {type, none, 1, scaling}), {type, none, 1, scaling}), x, 1e-14);
    }
  }
  CHECK_TENSOR(norm(abs(fftn(x, {all, {}, Norm::ortho}))), norm(x), 1e-14);
  CHECK_TENSOR(real(fftn(x, {all, {}, Norm::forward})(0, 0, 0)), reduce_mean(x), 1e-14);
  for (int type = 1; type <= 4; ++type) {
    const Tensor basis = dct(eye(7, float64), {type, none, -1, Norm::ortho});
    CHECK_TENSOR(matmul(basis, transpose(basis)), eye(7, float64), 1e-14);
  }
}

TEST_CASE("lengths without axes mean the last axes") {
  CHECK(rfftn(zeros({2, 3, 4}), {all, {5, 8}}).shape() == Shape{2, 5, 5});
  CHECK_TENSOR(fftn(constant(2.0)), constant(std::complex<double>(2, 0)));
}

TEST_CASE("empty batches and empty signals that are padded have transforms") {
  CHECK(fft(zeros({0, 8})).shape() == Shape{0, 8});
  CHECK(rfft(zeros({8, 0}), {none, 0}).shape() == Shape{5, 0});
  CHECK(dct(zeros({0, 8})).shape() == Shape{0, 8});
  CHECK_TENSOR(irfft(zeros({0}, complex64), {3}), zeros({3}));
}

TEST_CASE("frequencies and shifts") {
  CHECK_VALUES(fftfreq(4, 0.5), {0, 0.5, -1, -0.5});
  CHECK_VALUES(fftfreq(5, 0.2, float64), {0, 1, 2, -2, -1});
  CHECK_VALUES(rfftfreq(4, 0.5), {0, 0.5, 1});
  CHECK_VALUES(rfftfreq(1), {0});
  CHECK_VALUES(fftshift(fftfreq(5, 0.2)), {-2, -1, 0, 1, 2});
  const Tensor x = reshape(range(6), {2, 3});
  CHECK_VALUES(fftshift(x), {5, 3, 4, 2, 0, 1});
  CHECK_VALUES(fftshift(x, 0), {3, 4, 5, 0, 1, 2});
  CHECK_TENSOR(ifftshift(fftshift(x)), x);
}

TEST_CASE("threads plan at once, and a plan that was dropped is made again") {
  random::set_seed(6);
  const Tensor z = noise({300});
  const Tensor expected = fft(z);
  Tensor results[3];
  std::vector<std::thread> threads;
  for (Tensor& result : results) {
    threads.emplace_back([&] {
      for (int64_t length = 300; length < 400; ++length) fft(z, {length});
      result = fft(z);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Tensor& result : results) CHECK(same_bits(result, expected));
}

TEST_CASE("a transform names what it cannot take") {
  const Tensor x = zeros({2, 4});
  CHECK_ERROR(TypeError, "rfft: ", rfft(cast(x, complex64)));
  CHECK_ERROR(TypeError, "fftn: ", fftn(range(4)));
  CHECK_ERROR(ValueError, "fft: the signal's length must be at least 1, got 0", fft(x, {0}));
  CHECK_ERROR(ValueError, "at least 1, got 0", fft(zeros({0})));
  CHECK_ERROR(ValueError, "irfft: the signal's length", irfft(zeros({1}, complex64)));
  CHECK_ERROR(ShapeError, "ifft: ", ifft(x, {none, 2}));
  CHECK_ERROR(ShapeError, "fft: ", fft(constant(1.0)));
  CHECK_ERROR(ShapeError, "fftn: ", fftn(x, {{1, -1}}));
  CHECK_ERROR(ShapeError, "a length for each of 2 axes", fftn(x, {{0, 1}, {4}}));
  CHECK_ERROR(ShapeError, "at least one axis", rfftn(constant(1.0)));
  CHECK_ERROR(ValueError, "type must be 1, 2, 3 or 4, got 5", dct(x, {5}));
  CHECK_ERROR(ValueError, "at least 2, got 1", dct(zeros({1}), {1}));
  CHECK_ERROR(ValueError, "fftfreq: n must be at least 1", fftfreq(0));
  CHECK_ERROR(ValueError, "spacing", rfftfreq(4, 0));
}

}  // namespace xtape::testing
