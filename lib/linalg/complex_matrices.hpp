// Complex matrices as real ones of twice the size, which the real factorisations then serve.
#pragma once

#include <complex>
#include <cstdint>

#include "core/unbounded.hpp"
#include "kernels/matrix.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

using Complex = std::complex<double>;

/// Each x + iy as the block [x, -y; y, x]. Products stay products, and adjoints become transposes.
Tensor real_form(const Tensor& a);

/// Each row as its real part above its imaginary part, which is what a real form multiplies.
Tensor real_rows(const Tensor& b);
Tensor from_real_rows(const Tensor& rows);

/// Within a factor of 2 of the magnitude, which is all that choosing a pivot needs.
inline double rough_size(double x) { return std::abs(x); }
inline double rough_size(Complex z) { return std::abs(z.real()) + std::abs(z.imag()); }

/// As for real matrices.
void gemm(std::int64_t m, std::int64_t n, std::int64_t k, kernels::Matrix<Complex> a,
          kernels::Matrix<Complex> b, Complex* c, std::int64_t c_stride,
          kernels::Update update = kernels::Update::assign);

/// The determinant of a row-major matrix. That of the real form has no phase.
Unbounded<Complex> complex_determinant(const Complex* matrix, std::int64_t n);

}  // namespace xtape::detail
