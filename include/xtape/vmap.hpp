/// \file
/// A function of one example, run on a batch of them.
#pragma once

#include <optional>
#include <vector>

#include "xtape/signature.hpp"

namespace xtape {

/// Where `vmap` finds the rows, and puts them. A negative axis counts back.
struct VmapOptions {
  /// The axis of each input that holds its rows, or `none` if all rows share it. By default, 0.
  std::vector<std::optional<int>> in_axes = {};
  int out_axis = 0;     ///< The axis of each result that holds its rows.
  bool strict = false;  ///< Whether a loop over the rows is a ValueError that names its cause.
};

namespace detail {
XTAPE_API FlatFunction mapped(FlatFunction f, VmapOptions options);
}

/// The function that gives what `f` gives for each row of its inputs, stacked. It calls `f` once,
/// and runs each of its ops on all the rows together; where that could differ from a loop, as when
/// `f` branches on a row, it loops.
///
/// `f` takes Tensors one by one, or one list. It returns a Tensor, or a vector, pair, tuple, array
/// or struct of them. The result is a `std::function` that is called as `f` is.
template <class F>
typename detail::SignatureOf<F>::Function vmap(F f, const VmapOptions& options = {}) {
  using Signature = detail::SignatureOf<F>;
  detail::FlatFunction rows = detail::mapped(Signature::flat(std::move(f)), options);
  return [rows = std::move(rows)](const auto&... inputs) {
    if constexpr (Signature::takes_list) {
      return detail::assemble<typename Signature::Result>(rows(inputs...));
    } else {
      return detail::assemble<typename Signature::Result>(rows({inputs...}));
    }
  };
}

}  // namespace xtape
