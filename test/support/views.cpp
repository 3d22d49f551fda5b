#include "support/views.hpp"

#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::testing {

const char* name_of(Layout layout) {
  constexpr const char* names[] = {"transposed", "reversed", "strided", "cropped"};
  return names[static_cast<int>(layout)];
}

Tensor in_layout(const Tensor& x, Layout layout) {
  if (x.rank() == 0) return stack({x, x})[1];
  switch (layout) {
    case Layout::transposed:
      return transpose(contiguous(transpose(x)));
    case Layout::reversed:
      return reverse(contiguous(reverse(x, all)), all);
    case Layout::strided:
      return stack({reverse(x, all), x}, -1)(ellipsis, 1);
    case Layout::cropped:
      break;
  }
  return concat({reverse(x, all), x, x}, -1)(ellipsis, Slice{x.dim(-1), 2 * x.dim(-1)});
}

}  // namespace xtape::testing
