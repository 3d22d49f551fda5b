// With XTAPE_MISTAKE this must not compile, and the compiler's message must lead to `at`.
#include "xtape/variable.hpp"

void set_second(xtape::Tensor& x, const xtape::Tensor& value) {
#ifdef XTAPE_MISTAKE
  x[1] = value;
#else
  x.at(1) = value;
#endif
}
