#include "kernels/long_tail.hpp"

#include <complex>

namespace xtape::kernels {

template <class T>
void compute_carefully(Careful function, T* out, const T* x, const T* y) {
  const std::complex<T> first(x[0], x[1]), second(y[0], y[1]);
  const std::complex<T> result = function == Careful::multiply ? first * second
                                 : function == Careful::divide ? first / second
                                 : function == Careful::abs    ? std::abs(first)
                                                               : std::exp(first);
  out[0] = result.real();
  out[1] = result.imag();
}

template void compute_carefully(Careful, float*, const float*, const float*);
template void compute_carefully(Careful, double*, const double*, const double*);

}  // namespace xtape::kernels
