// libtorch's way of doing each op, under xtape's name for it.
#include <ATen/ATen.h>

#include "with_torch/steps.hpp"

namespace bench {
namespace {

using In = const Tensors&;

struct NamedOp {
  const char* name;
  Op op;
};

at::Tensor reverse_sequence(const at::Tensor& x, const at::Tensor& lengths) {
  const at::Tensor positions = at::arange(x.size(1));
  const at::Tensor mirrored = lengths.unsqueeze(1) - 1 - positions;
  return x.gather(1, at::where(mirrored >= 0, mirrored, positions));
}

at::Tensor rotary_embedding(const at::Tensor& x, const at::Tensor& positions) {
  const std::int64_t pairs = x.size(-1) / 2;
  const at::Tensor angles =
      at::outer(positions, at::pow(1e4, at::arange(pairs, x.options()) / -pairs));
  const at::Tensor cosines = angles.cos(), sines = angles.sin();
  const Tensors halves = x.chunk(2, -1);
  return at::cat({halves[0] * cosines - halves[1] * sines, halves[1] * cosines + halves[0] * sines},
                 -1);
}

at::Tensor overlap_and_add(const at::Tensor& frames, std::int64_t step) {
  const std::int64_t length = frames.size(1);
  return at::unfold_backward(frames, {(frames.size(0) - 1) * step + length}, 0, length, step);
}

at::Tensor stft(const at::Tensor& x, const at::Tensor& window) {
  const std::int64_t length = window.numel();
  return at::stft(x, length, length / 4, length, window, /*normalized=*/false, /*onesided=*/true,
                  /*return_complex=*/true)
      .mT();
}

const NamedOp ops[] = {
    {"abs", [](In x) { return at::abs(x[0]); }},
    {"sign", [](In x) { return at::sign(x[0]); }},
    {"reciprocal", [](In x) { return at::reciprocal(x[0]); }},
    {"square", [](In x) { return at::square(x[0]); }},
    {"sqrt", [](In x) { return at::sqrt(x[0]); }},
    {"rsqrt", [](In x) { return at::rsqrt(x[0]); }},
    {"floor", [](In x) { return at::floor(x[0]); }},
    {"ceil", [](In x) { return at::ceil(x[0]); }},
    {"round", [](In x) { return at::round(x[0]); }},
    {"exp", [](In x) { return at::exp(x[0]); }},
    {"expm1", [](In x) { return at::expm1(x[0]); }},
    {"log", [](In x) { return at::log(x[0]); }},
    {"log1p", [](In x) { return at::log1p(x[0]); }},
    {"sigmoid", [](In x) { return at::sigmoid(x[0]); }},
    {"sin", [](In x) { return at::sin(x[0]); }},
    {"cos", [](In x) { return at::cos(x[0]); }},
    {"tan", [](In x) { return at::tan(x[0]); }},
    {"asin", [](In x) { return at::asin(x[0]); }},
    {"acos", [](In x) { return at::acos(x[0]); }},
    {"atan", [](In x) { return at::atan(x[0]); }},
    {"sinh", [](In x) { return at::sinh(x[0]); }},
    {"cosh", [](In x) { return at::cosh(x[0]); }},
    {"tanh", [](In x) { return at::tanh(x[0]); }},
    {"asinh", [](In x) { return at::asinh(x[0]); }},
    {"acosh", [](In x) { return at::acosh(x[0]); }},
    {"atanh", [](In x) { return at::atanh(x[0]); }},
    {"erf", [](In x) { return at::erf(x[0]); }},
    {"erfc", [](In x) { return at::erfc(x[0]); }},
    {"erfinv", [](In x) { return at::erfinv(x[0]); }},
    {"lgamma", [](In x) { return at::lgamma(x[0]); }},
    {"digamma", [](In x) { return at::digamma(x[0]); }},
    {"real", [](In x) { return at::real(x[0]); }},
    {"conj", [](In x) { return at::conj(x[0]); }},
    {"logical_not", [](In x) { return at::logical_not(x[0]); }},
    {"negative", [](In x) { return at::neg(x[0]); }},
    {"ndtri", [](In x) { return at::special_ndtri(x[0]); }},
    {"ndtr", [](In x) { return at::special_ndtr(x[0]); }},
    {"log_ndtr", [](In x) { return at::special_log_ndtr(x[0]); }},
    {"erfcx", [](In x) { return at::special_erfcx(x[0]); }},
    {"logit", [](In x) { return at::logit(x[0]); }},
    {"log_sigmoid", [](In x) { return at::log_sigmoid(x[0]); }},
    {"bessel_i0e", [](In x) { return at::special_i0e(x[0]); }},
    {"bessel_i1e", [](In x) { return at::special_i1e(x[0]); }},
    {"log1mexp", [](In x) { return at::log(-at::expm1(-x[0])); }},
    {"logaddexp", [](In x) { return at::logaddexp(x[0], x[1]); }},
    {"igamma", [](In x) { return at::igamma(x[0], x[1]); }},
    {"igammac", [](In x) { return at::igammac(x[0], x[1]); }},
    {"lbeta", [](In x) { return x[0].lgamma() + x[1].lgamma() - (x[0] + x[1]).lgamma(); }},
    {"is_nan", [](In x) { return at::isnan(x[0]); }},
    {"is_inf", [](In x) { return at::isinf(x[0]); }},
    {"is_finite", [](In x) { return at::isfinite(x[0]); }},
    {"identity", [](In x) { return at::alias(x[0]); }},
    {"stop_gradient", [](In x) { return at::detach(x[0]); }},
    {"imag", [](In x) { return at::zeros_like(x[0]); }},
    {"add", [](In x) { return at::add(x[0], x[1]); }},
    {"subtract", [](In x) { return at::sub(x[0], x[1]); }},
    {"multiply", [](In x) { return at::mul(x[0], x[1]); }},
    {"divide", [](In x) { return at::div(x[0], x[1]); }},
    {"div", [](In x) { return at::div(x[0], x[1]); }},
    {"floordiv", [](In x) { return at::floor_divide(x[0], x[1]); }},
    {"floormod", [](In x) { return at::remainder(x[0], x[1]); }},
    {"pow", [](In x) { return at::pow(x[0], x[1]); }},
    {"xlogy", [](In x) { return at::xlogy(x[0], x[1]); }},
    {"atan2", [](In x) { return at::atan2(x[0], x[1]); }},
    {"complex", [](In x) { return at::complex(x[0], x[1]); }},
    {"equal", [](In x) { return at::eq(x[0], x[1]); }},
    {"not_equal", [](In x) { return at::ne(x[0], x[1]); }},
    {"less", [](In x) { return at::lt(x[0], x[1]); }},
    {"less_equal", [](In x) { return at::le(x[0], x[1]); }},
    {"greater", [](In x) { return at::gt(x[0], x[1]); }},
    {"greater_equal", [](In x) { return at::ge(x[0], x[1]); }},
    {"logical_and", [](In x) { return at::logical_and(x[0], x[1]); }},
    {"logical_or", [](In x) { return at::logical_or(x[0], x[1]); }},
    {"logical_xor", [](In x) { return at::logical_xor(x[0], x[1]); }},
    {"maximum", [](In x) { return at::maximum(x[0], x[1]); }},
    {"minimum", [](In x) { return at::minimum(x[0], x[1]); }},
    {"searchsorted", [](In x) { return at::searchsorted(x[0], x[1]); }},
    {"matmul", [](In x) { return at::matmul(x[0], x[1]); }},
    {"div_no_nan", [](In x) { return (x[0] / x[1]).masked_fill_(x[1] == 0, 0); }},
    {"mul_no_nan", [](In x) { return (x[0] * x[1]).masked_fill_(x[1] == 0, 0); }},
    {"squared_difference", [](In x) { return at::mse_loss(x[0], x[1], at::Reduction::None); }},
    {"polygamma", [](In x) { return at::polygamma(1, x[0]); }},
    {"add_n", [](In x) { return (x[0] + x[1]).add_(x[2]); }},
    {"where", [](In x) { return at::where(x[2], x[0], x[1]); }},
    {"clip_by_value", [](In x) { return at::clamp(x[0], -0.5, 0.5); }},
    {"cast", [](In x) { return x[0].to(x[0].dtype() == at::kFloat ? at::kDouble : at::kFloat); }},
    {"contiguous", [](In x) { return x[0].t().contiguous(); }},
    {"relu", [](In x) { return at::relu(x[0]); }},
    {"relu6", [](In x) { return at::relu6(x[0]); }},
    {"elu", [](In x) { return at::elu(x[0]); }},
    {"silu", [](In x) { return at::silu(x[0]); }},
    {"softplus", [](In x) { return at::softplus(x[0]); }},
    {"gelu", [](In x) { return at::gelu(x[0]); }},
    {"gelu_approximate", [](In x) { return at::gelu(x[0], "tanh"); }},
    {"leaky_relu", [](In x) { return at::leaky_relu(x[0], 0.2); }},
    {"reduce_sum_all", [](In x) { return x[0].sum(); }},
    {"reduce_sum_columns", [](In x) { return x[0].sum(0); }},
    {"reduce_sum", [](In x) { return x[0].sum(1); }},
    {"reduce_mean", [](In x) { return x[0].mean(1); }},
    {"reduce_prod", [](In x) { return x[0].prod(1); }},
    {"reduce_logsumexp", [](In x) { return x[0].logsumexp(1); }},
    {"reduce_max", [](In x) { return x[0].amax(1); }},
    {"reduce_min", [](In x) { return x[0].amin(1); }},
    {"reduce_all", [](In x) { return x[0].all(1); }},
    {"reduce_any", [](In x) { return x[0].any(1); }},
    {"reduce_variance", [](In x) { return x[0].var(at::IntArrayRef{1}, /*unbiased=*/false); }},
    {"reduce_std", [](In x) { return x[0].std(at::IntArrayRef{1}, /*unbiased=*/false); }},
    {"norm", [](In x) { return at::linalg_vector_norm(x[0], 2, at::IntArrayRef{1}); }},
    {"argmax", [](In x) { return x[0].argmax(1); }},
    {"argmin", [](In x) { return x[0].argmin(1); }},
    {"cumsum", [](In x) { return x[0].cumsum(1); }},
    {"cumprod", [](In x) { return x[0].cumprod(1); }},
    {"sort", [](In x) { return std::get<0>(x[0].sort(1)); }},
    {"argsort", [](In x) { return at::argsort(x[0], /*stable=*/true, /*dim=*/1, /*descending=*/false); }},
    {"top_k", [](In x) { return std::get<0>(x[0].topk(3)); }},
    {"shape", [](In x) { return at::_shape_as_tensor(x[0]); }},
    {"reshape", [](In x) { return x[0].reshape({-1}); }},
    {"broadcast_to", [](In x) { return x[0].expand({2, -1, -1}); }},
    {"tile", [](In x) { return x[0].repeat({2, 2}); }},
    {"expand_dims", [](In x) { return x[0].unsqueeze(1); }},
    {"squeeze", [](In x) { return x[0].squeeze(); }},
    {"transpose", [](In x) { return x[0].t(); }},
    {"slice", [](In x) { return x[0].slice(1, 0, std::nullopt, 2).contiguous(); }},
    {"reverse", [](In x) { return x[0].flip(1); }},
    {"concat", [](In x) { return at::cat(x, 1); }},
    {"stack", [](In x) { return at::stack(x); }},
    {"unstack", [](In x) { return x[0].unbind()[1]; }},
    {"split", [](In x) { return x[0].chunk(2)[1]; }},
    {"split_sizes", [](In x) { return x[0].split_with_sizes({1, x[0].size(0) - 1})[1]; }},
    {"pad", [](In x) { return at::constant_pad_nd(x[0], {1, 1, 1, 1}); }},
    {"pad_reflect", [](In x) { return at::reflection_pad1d(x[0], {1, 1}); }},
    {"roll", [](In x) { return x[0].roll(1, 1); }},
    {"reverse_sequence", [](In x) { return reverse_sequence(x[0], x[1]); }},
    {"gather", [](In x) { return x[0].index_select(0, x[1]); }},
    {"gather_nd", [](In x) { return x[0].index({x[1].select(1, 0), x[1].select(1, 1)}); }},
    {"take_along_axis", [](In x) { return x[0].gather(1, x[1]); }},
    {"scatter_nd", [](In x) { return at::zeros_like(x[0]).index_add_(0, x[1].view(-1), x[0]); }},
    {"tensor_scatter_nd_update", [](In x) { return x[0].index_copy(0, x[2].view(-1), x[1]); }},
    {"tensor_scatter_nd_add", [](In x) { return x[0].index_add(0, x[2].view(-1), x[1]); }},
    {"boolean_mask", [](In x) { return x[0].masked_select(x[1]); }},
    {"unsorted_segment_sum", [](In x) { return at::zeros_like(x[0]).index_add_(0, x[1], x[0]); }},
    {"zeros_like", [](In x) { return at::zeros_like(x[0]); }},
    {"ones_like", [](In x) { return at::ones_like(x[0]); }},
    {"fill", [](In x) { return at::full_like(x[0], 2); }},
    {"eye", [](In x) { return at::eye(x[0].size(0), x[0].options()); }},
    {"range", [](In x) { return at::arange(x[0].numel(), x[0].options()); }},
    {"linspace", [](In x) { return at::linspace(0, 1, x[0].numel(), x[0].options()); }},
    {"one_hot", [](In x) { return at::zeros_like(x[0]).scatter_(1, x[1].unsqueeze(1), 1); }},
    {"normal", [](In x) { return at::randn_like(x[0]); }},
    {"uniform", [](In x) { return at::rand_like(x[0]); }},
    {"categorical", [](In x) { return at::multinomial(x[0].softmax(1), 1).view(-1); }},
    {"dropout", [](In x) { return at::dropout(x[0], 0.25, /*train=*/true); }},
    {"matmul_transpose_a", [](In x) { return at::matmul(x[0].t(), x[1]); }},
    {"matmul_transpose_b", [](In x) { return at::matmul(x[0], x[1].t()); }},
    {"einsum", [](In x) { return at::einsum("ij,kj->ik", x); }},
    {"dense", [](In x) { return at::addmm(x[2], x[0], x[1]); }},
    {"softmax", [](In x) { return x[0].softmax(-1); }},
    {"log_softmax", [](In x) { return x[0].log_softmax(-1); }},
    {"layer_norm", [](In x) { return at::layer_norm(x[0], x[1].sizes(), x[1], x[2]); }},
    {"rms_norm", [](In x) { return at::rms_norm(x[0], x[1].sizes(), x[1], 1e-6); }},
    {"group_norm", [](In x) { return at::group_norm(x[0], 2, x[1], x[2]); }},
    {"rotary_embedding", [](In x) { return rotary_embedding(x[0], x[1]); }},
    {"huber_loss", [](In x) { return at::huber_loss(x[1], x[0], at::Reduction::None); }},
    {"attention", [](In x) { return at::scaled_dot_product_attention(x[0], x[1], x[2]); }},
    {"conv2d", [](In x) { return at::conv2d(x[0], x[1], {}, /*stride=*/1, /*padding=*/1); }},
    {"max_pool2d", [](In x) { return at::max_pool2d(x[0], 2); }},
    {"avg_pool2d", [](In x) { return at::avg_pool2d(x[0], 2); }},
    {"resize_nearest", [](In x) { return at::upsample_nearest2d(x[0], {2 * x[0].size(2), 2 * x[0].size(3)}); }},
    {"resize_bilinear", [](In x) { return at::upsample_bilinear2d(x[0], {2 * x[0].size(2), 2 * x[0].size(3)}, false); }},
    {"softmax_cross_entropy_with_logits", [](In x) { return at::cross_entropy_loss(x[0], x[1], {}, at::Reduction::None); }},
    {"sparse_softmax_cross_entropy_with_logits", [](In x) { return at::cross_entropy_loss(x[0], x[1], {}, at::Reduction::None); }},
    {"sigmoid_cross_entropy_with_logits", [](In x) { return at::binary_cross_entropy_with_logits(x[0], x[1], {}, {}, at::Reduction::None); }},
    {"fft", [](In x) { return at::fft_fft(x[0]); }},
    {"ifft", [](In x) { return at::fft_ifft(x[0]); }},
    {"rfft", [](In x) { return at::fft_rfft(x[0]); }},
    {"irfft", [](In x) { return at::fft_irfft(x[0]); }},
    {"fftn", [](In x) { return at::fft_fftn(x[0]); }},
    {"rfftn", [](In x) { return at::fft_rfftn(x[0]); }},
    {"frame", [](In x) { return x[0].unfold(1, 4, 2); }},
    {"overlap_and_add", [](In x) { return overlap_and_add(x[0], x[0].size(1) / 2); }},
    {"stft", [](In x) { return stft(x[0], x[1]); }},
    {"diag", [](In x) { return at::diag_embed(x[0]); }},
    {"trace", [](In x) { return at::trace(x[0]); }},
    {"cholesky", [](In x) { return at::linalg_cholesky(x[0]); }},
    {"inv", [](In x) { return at::linalg_inv(x[0]); }},
    {"det", [](In x) { return at::linalg_det(x[0]); }},
    {"expm", [](In x) { return at::linalg_matrix_exp(x[0]); }},
    {"matrix_transpose", [](In x) { return x[0].mT(); }},
    {"diag_part", [](In x) { return x[0].diagonal(); }},
    {"band_part", [](In x) { return x[0].tril(); }},
    {"cholesky_solve", [](In x) { return at::cholesky_solve(x[1], x[0]); }},
    {"triangular_solve", [](In x) { return at::linalg_solve_triangular(x[0], x[1], /*upper=*/false); }},
    {"solve", [](In x) { return at::linalg_solve(x[0], x[1]); }},
    {"lstsq", [](In x) { return std::get<0>(at::linalg_lstsq(x[0], x[1])); }},
    {"min_norm_lstsq", [](In x) { return at::linalg_pinv(x[0]).mm(x[1]); }},
    {"pinv", [](In x) { return at::linalg_pinv(x[0]); }},
    // libtorch has no solver for bands.
    {"tridiagonal_solve", [](In x) { return at::linalg_solve(x[0].diag(-1) + x[1].diag() + x[2].diag(1), x[3]); }},
    {"eig", [](In x) { return std::get<0>(at::linalg_eig(x[0])).abs().sum(); }},
    {"slogdet", [](In x) { return std::get<1>(at::linalg_slogdet(x[0])); }},
    {"qr", [](In x) { return std::get<1>(at::linalg_qr(x[0])); }},
    {"svd", [](In x) { return std::get<1>(at::linalg_svd(x[0], /*full_matrices=*/false)); }},
    {"eigh", [](In x) { return std::get<0>(at::linalg_eigh(x[0])); }},
};

}  // namespace

Op find_op(const std::string& name) {
  for (const NamedOp& entry : ops) {
    if (name == entry.name) return entry.op;
  }
  return nullptr;
}

}  // namespace bench
