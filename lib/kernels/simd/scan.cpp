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

// Runs `width` lines in step, which begin at `first` and lie `gap` apart.
template <class T, Scan kind, int64_t room>
inline __attribute__((always_inline)) void scan_together(const ScanLines& lines, int64_t first,
                                                         int64_t width, int64_t gap) {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
  T* __restrict out = static_cast<T*>(lines.out) + first;
  const T* x = static_cast<const T*>(lines.x) + first;
  Total totals[room];
  for (int64_t j = 0; j < width; ++j) {
    totals[j] = Total(kind == Scan::product ? 1 : 0);
    out[j * gap] = static_cast<T>(totals[j]);
  }
  // An exclusive scan is an inclusive one that is written one place later.
  if (lines.exclusive) out += lines.step;
  for (int64_t k = 0; k < lines.length - lines.exclusive; ++k) {
    for (int64_t j = 0; j < width; ++j) {
      const int64_t at = k * lines.step + j * gap;
      if (kind == Scan::sum) totals[j] = totals[j] + x[at];
      if (kind == Scan::product) totals[j] = totals[j] * x[at];
      out[at] = static_cast<T>(totals[j]);
    }
  }
}

template <class T, Scan kind>
void scan(const ScanLines& given) {
  // This many chains of dependent steps keep the processor busy.
  constexpr int64_t chains = 3;
  const ScanLines lines = given;
  for (int64_t i = 0; i < lines.count; ++i) {
    if (lines.width > 1) {
      scan_together<T, kind, scan_panel>(lines, i * lines.stride, lines.width, 1);
    } else if (i + chains <= lines.count) {
      scan_together<T, kind, chains>(lines, i * lines.stride, chains, lines.stride);
      i += chains - 1;
    } else {
      scan_together<T, kind, 1>(lines, i * lines.stride, 1, 0);
    }
  }
}

}  // namespace

const ScanTable& scan_table() {
  static constexpr ScanTable table = {
      {scan<float, Scan::sum>, scan<float, Scan::product>},
      {scan<double, Scan::sum>, scan<double, Scan::product>},
      {scan<Complex, Scan::sum>, scan<Complex, Scan::product>},
      {scan<std::uint64_t, Scan::sum>, scan<std::uint64_t, Scan::product>}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
