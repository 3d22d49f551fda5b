// Gradients of tables that are only looked up, as the rows that were used.
#pragma once

#include <vector>

#include "xtape/tape.hpp"

namespace xtape::detail {

/// A gradient, or if `rows` is defined, terms to add to the rows of one that this int64 vector
/// lists.
struct RowGradient {
  Tensor values, rows;
};

/// `tape.gradients(loss, variables)`. If `by_rows`, that is the form for each variable that was
/// used for nothing but gathering fewer rows than it has.
std::vector<RowGradient> gradients_of(GradientTape& tape, const Tensor& loss,
                                      const Variables& variables, bool by_rows);

/// The same gradient, with no row twice. Nothing records it.
RowGradient with_distinct_rows(const RowGradient& gradient);

/// The same gradient, as those of its rows that are not all zeros. Nothing records it.
RowGradient without_idle_rows(const RowGradient& gradient);

}  // namespace xtape::detail
