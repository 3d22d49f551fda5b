#include "optim/misfits.hpp"

#include "core/check.hpp"

namespace xtape::detail {

std::string misfits(const TensorMap& expected, const TensorMap& given) {
  std::string lines;
  for (const auto& [name, wanted] : expected) {
    const auto found = given.find(name);
    if (found == given.end() || !found->second.defined()) {
      lines += text("\n  missing: ", name);
    } else if (const Tensor& got = found->second; got.shape() != wanted.shape()) {
      lines += text("\n  misshapen: ", name, " should be ", wanted.dtype(), wanted.shape(),
                    ", got ", got.dtype(), got.shape());
    } else if (got.dtype() != wanted.dtype()) {
      lines +=
          text("\n  another dtype: ", name, " should be ", wanted.dtype(), ", got ", got.dtype());
    }
  }
  for (const auto& entry : given) {
    if (expected.count(entry.first) == 0) lines += text("\n  extra: ", entry.first);
  }
  return lines;
}

void check_state_fits(const std::string& owner, const TensorMap& expected, const TensorMap& given) {
  const std::string lines = misfits(expected, given);
  if (!lines.empty()) fail<ValueError>("load_state", "the state does not fit ", owner, ':', lines);
}

}  // namespace xtape::detail
