// `vmap`'s options. lib/program/rows.hpp says how it works.
#include "xtape/vmap.hpp"

#include "autodiff/gradient.hpp"
#include "ops/moved_axis.hpp"
#include "program/rows.hpp"
#include "transforms/modes.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "vmap";

// Each mapped input with its rows first, and undefined in place of a shared one.
Tensors rows_first(const Tensors& inputs, const std::vector<std::optional<int>>& axes) {
  if (!axes.empty() && axes.size() != inputs.size()) {
    fail<ValueError>(function, "expected one of in_axes for each of the ", inputs.size(),
                     " inputs, got ", axes.size());
  }
  Tensors mapped(inputs.size());
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!axes.empty() && !axes[i]) continue;
    check_defined(function, inputs[i]);
    const int axis = axes.empty() ? 0 : axes[i].value_or(0), rank = inputs[i].rank();
    if (axis < -rank || axis >= rank) {
      fail<ShapeError>(function, "input ", i, " of shape ", inputs[i].shape(), " has no axis ",
                       axis, " to map; if all rows share it, give it none in in_axes");
    }
    mapped[i] = with_axis_moved(inputs[i], axis < 0 ? axis + rank : axis, 0);
    const std::size_t model = *(first = first.value_or(i));
    if (mapped[i].dim(0) != mapped[model].dim(0)) {
      fail<ShapeError>(function, "input ", model, " of shape ", inputs[model].shape(), " has ",
                       mapped[model].dim(0), " rows, but input ", i, " of shape ",
                       inputs[i].shape(), " has ", mapped[i].dim(0));
    }
  }
  if (!first) fail<ValueError>(function, "expected an input to map, got none");
  return mapped;
}

}  // namespace

FlatFunction mapped(FlatFunction f, VmapOptions options) {
  callable(function, f);
  return [f = std::move(f), options = std::move(options)](const Tensors& inputs) {
    FlatResult result;
    const auto on_a_row = [&](Tensors row) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        if (!row[i].defined()) row[i] = inputs[i];
      }
      FlatResult own = f(row);
      if (result.rest && own.rest && *result.rest != *own.rest) {
        fail<ValueError>(function, "the results of two rows differ in a C++ number or in the ",
                         "length of a list; only Tensors can be stacked");
      }
      result.rest = std::move(own.rest);
      return std::move(own.tensors);
    };
    result.tensors =
        map_rows(function, on_a_row, rows_first(inputs, options.in_axes), options.strict);
    for (Tensor& y : result.tensors) {
      if (!y.defined()) continue;
      const int axis = normalize_axis(function, options.out_axis, y.rank());
      if (axis != 0) y = with_axis_moved(y, 0, axis);
      y = as_result(std::move(y));
    }
    return result;
  };
}

}  // namespace xtape::detail
