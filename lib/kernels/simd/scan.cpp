// Plain loops: one line is a chain of dependent steps, and the compiler vectorises across many.
#include "kernels/scan.hpp"

#include <type_traits>

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

// std::complex would share its inline functions between the instruction sets.
struct Complex {
  double real, imag;

  Complex() = default;
  constexpr Complex(double real_part, double imag_part = 0) : real(real_part), imag(imag_part) {}
  Complex operator+(Complex b) const { return {real + b.real, imag + b.imag}; }
  Complex operator*(Complex b) const {
    return {real * b.real - imag * b.imag, real * b.imag + imag * b.real};
  }
};

template <class T, Scan kind>
void scan(const ScanLines& lines) {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
  const Total identity(kind == Scan::product ? 1 : 0);
  const int64_t step = lines.step, width = lines.width, length = lines.length - lines.exclusive;
  for (int64_t i = 0; i < lines.count; ++i) {
    T* __restrict out = static_cast<T*>(lines.out) + i * lines.stride;
    const T* x = static_cast<const T*>(lines.x) + i * lines.stride;
    const T* addends = static_cast<const T*>(lines.addends) + i * lines.stride;
    // An exclusive scan is an inclusive one that is written one place later.
    const int64_t lead = lines.exclusive ? step : 0;
    const auto advance = [&](Total& total, int64_t at) {
      if (kind == Scan::sum) total = total + x[at];
      if (kind == Scan::product) total = total * x[at];
      if (kind == Scan::recurrence) total = total * x[at] + addends[at];
      out[at + lead] = static_cast<T>(total);
    };
    if (width == 1) {
      Total total = identity;
      out[0] = static_cast<T>(identity);
      for (int64_t k = 0; k < length; ++k) advance(total, k * step);
      continue;
    }
    Total totals[scan_panel];
    for (int64_t j = 0; j < width; ++j) {
      totals[j] = identity;
      out[j] = static_cast<T>(identity);
    }
    for (int64_t k = 0; k < length; ++k) {
      for (int64_t j = 0; j < width; ++j) advance(totals[j], k * step + j);
    }
  }
}

}  // namespace

const ScanTable& scan_table() {
  static constexpr ScanTable table = {
      {scan<float, Scan::sum>, scan<float, Scan::product>, scan<float, Scan::recurrence>},
      {scan<double, Scan::sum>, scan<double, Scan::product>, scan<double, Scan::recurrence>},
      {scan<Complex, Scan::sum>, scan<Complex, Scan::product>, scan<Complex, Scan::recurrence>},
      {scan<std::uint64_t, Scan::sum>, scan<std::uint64_t, Scan::product>}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
