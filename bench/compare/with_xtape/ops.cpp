// One call of each op. A result that xtape would leave as a view, where libtorch writes every
// element, is made contiguous.
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/activations.hpp"
#include "xtape/nn/attention.hpp"
#include "xtape/nn/convolution.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/nn/dropout.hpp"
#include "xtape/nn/losses.hpp"
#include "xtape/nn/normalization.hpp"
#include "xtape/nn/pooling.hpp"
#include "xtape/nn/resize.hpp"
#include "xtape/nn/rotary.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/special.hpp"
#include "xtape/spectral.hpp"

#include "with_xtape/steps.hpp"

namespace bench {
namespace {

using namespace xtape;
namespace random = xtape::random;
using In = const Tensors&;

struct NamedOp {
  const char* name;
  Op op;
};

Scalar real_like(const Tensor& x, std::int64_t value) {
  if (x.dtype() == float32) return static_cast<float>(value);
  return static_cast<double>(value);
}

const NamedOp ops[] = {
    {"abs", [](In x) { return abs(x[0]); }},
    {"sign", [](In x) { return sign(x[0]); }},
    {"reciprocal", [](In x) { return reciprocal(x[0]); }},
    {"square", [](In x) { return square(x[0]); }},
    {"sqrt", [](In x) { return sqrt(x[0]); }},
    {"rsqrt", [](In x) { return rsqrt(x[0]); }},
    {"floor", [](In x) { return floor(x[0]); }},
    {"ceil", [](In x) { return ceil(x[0]); }},
    {"round", [](In x) { return round(x[0]); }},
    {"exp", [](In x) { return exp(x[0]); }},
    {"expm1", [](In x) { return expm1(x[0]); }},
    {"log", [](In x) { return log(x[0]); }},
    {"log1p", [](In x) { return log1p(x[0]); }},
    {"sigmoid", [](In x) { return sigmoid(x[0]); }},
    {"sin", [](In x) { return sin(x[0]); }},
    {"cos", [](In x) { return cos(x[0]); }},
    {"tan", [](In x) { return tan(x[0]); }},
    {"asin", [](In x) { return asin(x[0]); }},
    {"acos", [](In x) { return acos(x[0]); }},
    {"atan", [](In x) { return atan(x[0]); }},
    {"sinh", [](In x) { return sinh(x[0]); }},
    {"cosh", [](In x) { return cosh(x[0]); }},
    {"tanh", [](In x) { return tanh(x[0]); }},
    {"asinh", [](In x) { return asinh(x[0]); }},
    {"acosh", [](In x) { return acosh(x[0]); }},
    {"atanh", [](In x) { return atanh(x[0]); }},
    {"erf", [](In x) { return erf(x[0]); }},
    {"erfc", [](In x) { return erfc(x[0]); }},
    {"erfinv", [](In x) { return erfinv(x[0]); }},
    {"lgamma", [](In x) { return lgamma(x[0]); }},
    {"digamma", [](In x) { return digamma(x[0]); }},
    {"real", [](In x) { return real(x[0]); }},
    {"conj", [](In x) { return conj(x[0]); }},
    {"logical_not", [](In x) { return logical_not(x[0]); }},
    {"negative", [](In x) { return negative(x[0]); }},
    {"ndtri", [](In x) { return ndtri(x[0]); }},
    {"ndtr", [](In x) { return ndtr(x[0]); }},
    {"log_ndtr", [](In x) { return log_ndtr(x[0]); }},
    {"erfcx", [](In x) { return erfcx(x[0]); }},
    {"logit", [](In x) { return logit(x[0]); }},
    {"log_sigmoid", [](In x) { return log_sigmoid(x[0]); }},
    {"bessel_i0e", [](In x) { return bessel_i0e(x[0]); }},
    {"bessel_i1e", [](In x) { return bessel_i1e(x[0]); }},
    {"log1mexp", [](In x) { return log1mexp(x[0]); }},
    {"logaddexp", [](In x) { return logaddexp(x[0], x[1]); }},
    {"igamma", [](In x) { return igamma(x[0], x[1]); }},
    {"igammac", [](In x) { return igammac(x[0], x[1]); }},
    {"lbeta", [](In x) { return lbeta(x[0], x[1]); }},
    {"is_nan", [](In x) { return is_nan(x[0]); }},
    {"is_inf", [](In x) { return is_inf(x[0]); }},
    {"is_finite", [](In x) { return is_finite(x[0]); }},
    {"identity", [](In x) { return identity(x[0]); }},
    {"stop_gradient", [](In x) { return stop_gradient(x[0]); }},
    {"imag", [](In x) { return contiguous(imag(x[0])); }},
    {"add", [](In x) { return add(x[0], x[1]); }},
    {"subtract", [](In x) { return subtract(x[0], x[1]); }},
    {"multiply", [](In x) { return multiply(x[0], x[1]); }},
    {"divide", [](In x) { return divide(x[0], x[1]); }},
    {"div", [](In x) { return div(x[0], x[1]); }},
    {"floordiv", [](In x) { return floordiv(x[0], x[1]); }},
    {"floormod", [](In x) { return floormod(x[0], x[1]); }},
    {"pow", [](In x) { return pow(x[0], x[1]); }},
    {"xlogy", [](In x) { return xlogy(x[0], x[1]); }},
    {"atan2", [](In x) { return atan2(x[0], x[1]); }},
    {"complex", [](In x) { return complex(x[0], x[1]); }},
    {"equal", [](In x) { return equal(x[0], x[1]); }},
    {"not_equal", [](In x) { return not_equal(x[0], x[1]); }},
    {"less", [](In x) { return less(x[0], x[1]); }},
    {"less_equal", [](In x) { return less_equal(x[0], x[1]); }},
    {"greater", [](In x) { return greater(x[0], x[1]); }},
    {"greater_equal", [](In x) { return greater_equal(x[0], x[1]); }},
    {"logical_and", [](In x) { return logical_and(x[0], x[1]); }},
    {"logical_or", [](In x) { return logical_or(x[0], x[1]); }},
    {"logical_xor", [](In x) { return logical_xor(x[0], x[1]); }},
    {"maximum", [](In x) { return maximum(x[0], x[1]); }},
    {"minimum", [](In x) { return minimum(x[0], x[1]); }},
    {"searchsorted", [](In x) { return searchsorted(x[0], x[1]); }},
    {"matmul", [](In x) { return matmul(x[0], x[1]); }},
    {"div_no_nan", [](In x) { return div_no_nan(x[0], x[1]); }},
    {"mul_no_nan", [](In x) { return mul_no_nan(x[0], x[1]); }},
    {"squared_difference", [](In x) { return squared_difference(x[0], x[1]); }},
    {"polygamma", [](In x) { return polygamma(1, x[0]); }},
    {"add_n", [](In x) { return add_n(x); }},
    {"where", [](In x) { return where(x[2], x[0], x[1]); }},
    {"clip_by_value", [](In x) { return clip_by_value(x[0], -0.5, 0.5); }},
    {"cast", [](In x) { return cast(x[0], x[0].dtype() == float32 ? float64 : float32); }},
    {"contiguous", [](In x) { return contiguous(transpose(x[0])); }},
    {"relu", [](In x) { return nn::relu(x[0]); }},
    {"relu6", [](In x) { return nn::relu6(x[0]); }},
    {"elu", [](In x) { return nn::elu(x[0]); }},
    {"silu", [](In x) { return nn::silu(x[0]); }},
    {"softplus", [](In x) { return nn::softplus(x[0]); }},
    {"gelu", [](In x) { return nn::gelu(x[0]); }},
    {"gelu_approximate", [](In x) { return nn::gelu(x[0], true); }},
    {"leaky_relu", [](In x) { return nn::leaky_relu(x[0], 0.2); }},
    {"reduce_sum_all", [](In x) { return reduce_sum(x[0]); }},
    {"reduce_sum_columns", [](In x) { return reduce_sum(x[0], 0); }},
    {"reduce_sum", [](In x) { return reduce_sum(x[0], 1); }},
    {"reduce_mean", [](In x) { return reduce_mean(x[0], 1); }},
    {"reduce_prod", [](In x) { return reduce_prod(x[0], 1); }},
    {"reduce_logsumexp", [](In x) { return reduce_logsumexp(x[0], 1); }},
    {"reduce_max", [](In x) { return reduce_max(x[0], 1); }},
    {"reduce_min", [](In x) { return reduce_min(x[0], 1); }},
    {"reduce_all", [](In x) { return reduce_all(x[0], 1); }},
    {"reduce_any", [](In x) { return reduce_any(x[0], 1); }},
    {"reduce_variance", [](In x) { return reduce_variance(x[0], 1); }},
    {"reduce_std", [](In x) { return reduce_std(x[0], 1); }},
    {"norm", [](In x) { return norm(x[0], 1); }},
    {"argmax", [](In x) { return argmax(x[0], 1); }},
    {"argmin", [](In x) { return argmin(x[0], 1); }},
    {"cumsum", [](In x) { return cumsum(x[0], 1); }},
    {"cumprod", [](In x) { return cumprod(x[0], 1); }},
    {"sort", [](In x) { return sort(x[0]); }},
    {"argsort", [](In x) { return argsort(x[0]); }},
    {"top_k", [](In x) { return top_k(x[0], 3).values; }},
    {"shape", [](In x) { return shape(x[0]); }},
    {"reshape", [](In x) { return reshape(x[0], {-1}); }},
    {"broadcast_to", [](In x) { return broadcast_to(x[0], {2, x[0].dim(0), x[0].dim(1)}); }},
    {"tile", [](In x) { return tile(x[0], {2, 2}); }},
    {"expand_dims", [](In x) { return expand_dims(x[0], 1); }},
    {"squeeze", [](In x) { return squeeze(x[0]); }},
    {"transpose", [](In x) { return transpose(x[0]); }},
    {"slice", [](In x) { return contiguous(x[0](all, Slice{0, none, 2})); }},
    {"reverse", [](In x) { return contiguous(reverse(x[0], 1)); }},
    {"concat", [](In x) { return concat(x, 1); }},
    {"stack", [](In x) { return stack(x); }},
    {"unstack", [](In x) { return unstack(x[0])[1]; }},
    {"split", [](In x) { return split(x[0], 2)[1]; }},
    {"split_sizes", [](In x) { return split_sizes(x[0], {1, x[0].dim(0) - 1})[1]; }},
    {"pad", [](In x) { return pad(x[0], {{1, 1}, {1, 1}}); }},
    {"pad_reflect", [](In x) { return pad(x[0], {{0, 0}, {1, 1}}, {PadMode::reflect}); }},
    {"roll", [](In x) { return roll(x[0], 1, 1); }},
    {"reverse_sequence", [](In x) { return reverse_sequence(x[0], x[1], 1); }},
    {"gather", [](In x) { return gather(x[0], x[1]); }},
    {"gather_nd", [](In x) { return gather_nd(x[0], x[1]); }},
    {"take_along_axis", [](In x) { return take_along_axis(x[0], x[1], 1); }},
    {"scatter_nd", [](In x) { return scatter_nd(x[1], x[0], x[0].shape()); }},
    {"tensor_scatter_nd_update", [](In x) { return tensor_scatter_nd_update(x[0], x[2], x[1]); }},
    {"tensor_scatter_nd_add", [](In x) { return tensor_scatter_nd_add(x[0], x[2], x[1]); }},
    {"boolean_mask", [](In x) { return boolean_mask(x[0], x[1]); }},
    {"unsorted_segment_sum", [](In x) { return unsorted_segment_sum(x[0], x[1], x[0].dim(0)); }},
    {"zeros_like", [](In x) { return contiguous(zeros_like(x[0])); }},
    {"ones_like", [](In x) { return contiguous(ones_like(x[0])); }},
    {"fill", [](In x) { return contiguous(fill(x[0].shape(), real_like(x[0], 2))); }},
    {"eye", [](In x) { return eye(x[0].dim(0), x[0].dtype()); }},
    {"range", [](In x) { return range(real_like(x[0], x[0].size())); }},
    {"linspace",
     [](In x) { return linspace(real_like(x[0], 0), real_like(x[0], 1), x[0].size()); }},
    {"one_hot", [](In x) { return one_hot(x[1], x[0].dim(1), {1, 0, -1, x[0].dtype()}); }},
    {"normal", [](In x) { return random::normal(x[0].shape(), x[0].dtype()); }},
    {"uniform", [](In x) { return random::uniform(x[0].shape(), x[0].dtype()); }},
    {"categorical", [](In x) { return random::categorical(x[0]); }},
    {"dropout", [](In x) { return nn::dropout(x[0], 0.25); }},
    {"matmul_transpose_a", [](In x) { return matmul(x[0], x[1], {true, false}); }},
    {"matmul_transpose_b", [](In x) { return matmul(x[0], x[1], {false, true}); }},
    {"einsum", [](In x) { return einsum("ij,kj->ik", x); }},
    {"dense", [](In x) { return nn::dense(x[0], x[1], x[2]); }},
    {"softmax", [](In x) { return nn::softmax(x[0]); }},
    {"log_softmax", [](In x) { return nn::log_softmax(x[0]); }},
    {"layer_norm", [](In x) { return nn::layer_norm(x[0], x[1], x[2]); }},
    {"rms_norm", [](In x) { return nn::rms_norm(x[0], x[1]); }},
    {"group_norm", [](In x) { return nn::group_norm(x[0], 2, x[1], x[2]); }},
    {"rotary_embedding", [](In x) { return nn::rotary_embedding(x[0], x[1]); }},
    {"huber_loss", [](In x) { return nn::huber_loss(x[0], x[1]); }},
    {"attention", [](In x) { return nn::attention(x[0], x[1], x[2]); }},
    {"conv2d", [](In x) { return nn::conv2d(x[0], x[1], {1, nn::Padding::same}); }},
    {"max_pool2d", [](In x) { return nn::max_pool2d(x[0], 2, 2); }},
    {"avg_pool2d", [](In x) { return nn::avg_pool2d(x[0], 2, 2); }},
    {"resize_nearest",
     [](In x) { return nn::resize_nearest(x[0], 2 * static_cast<int>(x[0].dim(1))); }},
    {"resize_bilinear",
     [](In x) { return nn::resize_bilinear(x[0], 2 * static_cast<int>(x[0].dim(1))); }},
    {"softmax_cross_entropy_with_logits",
     [](In x) { return nn::softmax_cross_entropy_with_logits(x[1], x[0]); }},
    {"sparse_softmax_cross_entropy_with_logits",
     [](In x) { return nn::sparse_softmax_cross_entropy_with_logits(x[1], x[0]); }},
    {"sigmoid_cross_entropy_with_logits",
     [](In x) { return nn::sigmoid_cross_entropy_with_logits(x[1], x[0]); }},
    {"fft", [](In x) { return spectral::fft(x[0]); }},
    {"ifft", [](In x) { return spectral::ifft(x[0]); }},
    {"rfft", [](In x) { return spectral::rfft(x[0]); }},
    {"irfft", [](In x) { return spectral::irfft(x[0]); }},
    {"fftn", [](In x) { return spectral::fftn(x[0]); }},
    {"rfftn", [](In x) { return spectral::rfftn(x[0]); }},
    {"frame", [](In x) { return spectral::frame(x[0], 4, 2); }},
    {"overlap_and_add", [](In x) { return spectral::overlap_and_add(x[0], x[0].dim(1) / 2); }},
    {"stft", [](In x) { return spectral::stft(x[0], x[1].size(), x[1].size() / 4, {none, x[1]}); }},
    {"diag", [](In x) { return linalg::diag(x[0]); }},
    {"trace", [](In x) { return linalg::trace(x[0]); }},
    {"cholesky", [](In x) { return linalg::cholesky(x[0]); }},
    {"inv", [](In x) { return linalg::inv(x[0]); }},
    {"det", [](In x) { return linalg::det(x[0]); }},
    {"expm", [](In x) { return linalg::expm(x[0]); }},
    {"matrix_transpose", [](In x) { return linalg::matrix_transpose(x[0]); }},
    {"diag_part", [](In x) { return linalg::diag_part(x[0]); }},
    {"band_part", [](In x) { return linalg::band_part(x[0], -1, 0); }},
    {"cholesky_solve", [](In x) { return linalg::cholesky_solve(x[0], x[1]); }},
    {"triangular_solve", [](In x) { return linalg::triangular_solve(x[0], x[1]); }},
    {"solve", [](In x) { return linalg::solve(x[0], x[1]); }},
    {"lstsq", [](In x) { return linalg::lstsq(x[0], x[1]); }},
    {"min_norm_lstsq", [](In x) { return linalg::min_norm_lstsq(x[0], x[1]); }},
    {"pinv", [](In x) { return linalg::pinv(x[0]); }},
    {"tridiagonal_solve", [](In x) { return linalg::tridiagonal_solve(x[0], x[1], x[2], x[3]); }},
    {"eig", [](In x) { return reduce_sum(abs(linalg::eig(x[0]).values)); }},
    {"slogdet", [](In x) { return linalg::slogdet(x[0]).log_abs_det; }},
    {"qr", [](In x) { return linalg::qr(x[0]).r; }},
    {"svd", [](In x) { return linalg::svd(x[0]).s; }},
    {"eigh", [](In x) { return linalg::eigh(x[0]).values; }},
};

}  // namespace

Op find_op(const std::string& name) {
  for (const NamedOp& entry : ops) {
    if (name == entry.name) return entry.op;
  }
  return nullptr;
}

}  // namespace bench
