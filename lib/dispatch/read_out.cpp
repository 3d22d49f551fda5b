// Where elements leave a Tensor as C++ numbers. Tapes are told, to explain a missing gradient,
// and tracers, to guard their programs.
#include "core/check.hpp"
#include "dispatch/recorder.hpp"

namespace xtape {
namespace {

void check_one_element(const char* function, const Tensor& x) {
  detail::check_defined(function, x);
  if (x.size() != 1) {
    detail::fail<ShapeError>(function, "expected one element, got shape ", x.shape(),
                             x.dtype() == boolean ? "; use reduce_any or reduce_all" : "");
  }
}

void check_not_lossy(const char* function, DType dtype, DType as) {
  if (detail::is_complex(dtype) && !detail::is_complex(as)) {
    detail::fail<TypeError>(function, "a tensor of ", dtype,
                            " must be read as std::complex; take real, imag or abs first");
  }
}

}  // namespace

void Tensor::read_item(void* out, DType as) const {
  check_one_element("item", *this);
  check_not_lossy("item", dtype(), as);
  detail::note_read_out(*this);
  detail::convert(out, as, detail::data_of(*this), dtype(), 1);
}

void Tensor::read_all(void* out, DType as) const {
  check_not_lossy("to_vector", dtype(), as);
  detail::note_read_out(*this);
  detail::convert(out, as, detail::data_of(detail::packed(*this)), dtype(), size());
}

const void* Tensor::checked_data(DType as) const {
  if (header("data").dtype != as) {
    detail::fail<TypeError>("data", "T must match the dtype ", dtype(), ", got ", as,
                            "; to_vector<T>() converts");
  }
  if (!is_contiguous()) {
    detail::fail<ValueError>("data", "expected a contiguous tensor, got a view with strides ",
                             detail::strides_of(*this), "; use contiguous(x)");
  }
  return raw_data();
}

const void* Tensor::raw_data() const {
  detail::check_defined("raw_data", *this);
  detail::note_read_out(*this);
  return detail::data_of(*this);
}

Tensor::operator bool() const {
  check_one_element("bool", *this);
  detail::note_host_read(*this);
  bool truth = false;
  detail::convert(&truth, boolean, detail::data_of(*this), dtype(), 1);
  return truth;
}

}  // namespace xtape
