// Einstein summation, as transposes, sums and one matrix product for each pair of operands.
#include <algorithm>
#include <bitset>
#include <limits>
#include <string>

#include "dispatch/op.hpp"
#include "linalg/equation.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using LabelSet = std::bitset<label_count>;
using LabelSets = std::vector<LabelSet>;

LabelSet label_set(const Labels& labels) {
  LabelSet set;
  for (const std::int64_t label : labels) set[label] = true;
  return set;
}

// Those of `labels` that are in `set`, in their order.
Labels among(const Labels& labels, const LabelSet& set) {
  Labels chosen;
  for (const std::int64_t label : labels) {
    if (set[label]) chosen.push_back(label);
  }
  return chosen;
}

int axis_of(const Labels& labels, std::int64_t label) {
  return static_cast<int>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : reshape(x, shape);
}

// An operand or a partial result. No label repeats, and no axis has length 1.
struct Term {
  Tensor value;
  Labels labels;

  // The value with its axes in the order of `wanted`.
  Tensor arranged(const Labels& wanted) const {
    if (wanted == labels) return value;
    Axes permutation;
    for (const std::int64_t label : wanted) permutation.push_back(axis_of(labels, label));
    return transpose(value, permutation);
  }

  void sum_all_but(const LabelSet& kept) {
    Axes axes;
    for (const std::int64_t label : among(labels, ~kept)) axes.push_back(axis_of(labels, label));
    if (axes.size() == 0) return;
    value = reduce_sum(value, axes);
    labels = among(labels, kept);
  }

  // Replaces axes `first` and `second`, which share a label, with their diagonal, as the last axis.
  void take_diagonal(int first, int second) {
    Axes permutation;
    Labels rest;
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (axis == first || axis == second) continue;
      permutation.push_back(axis);
      rest.push_back(labels[axis]);
    }
    permutation.push_back(first);
    permutation.push_back(second);
    rest.push_back(labels[first]);
    value = linalg::diag_part(transpose(value, permutation));
    labels = rest;
  }
};

// An axis of length 1 is dropped, which is all that broadcasting it takes.
Term term_of(const Tensor& operand, const Labels& labels) {
  Term term;
  Shape shape;
  for (std::size_t axis = 0; axis < labels.size(); ++axis) {
    if (operand.shape()[axis] == 1) continue;
    shape.push_back(operand.shape()[axis]);
    term.labels.push_back(labels[axis]);
  }
  term.value = reshaped(operand, shape);
  for (int axis = 1; axis < term.value.rank(); ++axis) {
    const int first = axis_of(term.labels, term.labels[axis]);
    if (first == axis) continue;
    term.take_diagonal(first, axis);
    axis = 0;
  }
  return term;
}

class Contraction {
 public:
  explicit Contraction(const Equation& equation)
      : equation_(equation), output_(label_set(equation.output)) {}

  Tensor evaluate(std::vector<Term> terms) const {
    LabelSets sets;
    for (const Term& term : terms) sets.push_back(label_set(term.labels));
    for (std::size_t i = 0; i < terms.size(); ++i) {
      sets[i] &= needed_without(sets, i, i);
      terms[i].sum_all_but(sets[i]);
    }
    while (terms.size() > 1) {
      const Step step = terms.size() == 2 ? Step{0, 1, 0} : cheapest_step(sets);
      sets = after(std::move(sets), step.first, step.second);
      terms[step.first] = contract(terms[step.first], terms[step.second], sets[step.first]);
      terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(step.second));
    }
    const Tensor result = terms[0].arranged(among(equation_.output, sets[0]));
    return reshaped(result, shape_of(equation_.output));
  }

 private:
  struct Step {
    std::size_t first, second;
    double cost;
  };

  // Up to this many terms, every order is tried. With more, each step is the cheapest by itself.
  static constexpr std::size_t most_searched = 5;

  // The labels of the output, and of all terms but two.
  LabelSet needed_without(const LabelSets& sets, std::size_t first, std::size_t second) const {
    LabelSet needed = output_;
    for (std::size_t i = 0; i < sets.size(); ++i) {
      if (i != first && i != second) needed |= sets[i];
    }
    return needed;
  }

  // The terms' labels once two are contracted into the first's place.
  LabelSets after(LabelSets sets, std::size_t first, std::size_t second) const {
    sets[first] = (sets[first] | sets[second]) & needed_without(sets, first, second);
    sets.erase(sets.begin() + static_cast<std::ptrdiff_t>(second));
    return sets;
  }

  double volume(LabelSet set) const {
    double result = 1;
    for (std::size_t base = 0; set.any(); set >>= 64, base += 64) {
      for (auto bits = (set & LabelSet(~0ULL)).to_ullong(); bits != 0; bits &= bits - 1) {
        result *= static_cast<double>(equation_.lengths[base + __builtin_ctzll(bits)]);
      }
    }
    return result;
  }

  // A step costs its multiplications, and the elements that it writes.
  Step cheapest_step(const LabelSets& sets) const {
    if (sets.size() == 2) return {0, 1, volume(sets[0] | sets[1])};
    Step best{0, 1, std::numeric_limits<double>::infinity()};
    for (std::size_t second = 1; second < sets.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        const LabelSet both = sets[first] | sets[second];
        double cost = volume(both);
        if (cost >= best.cost) continue;
        cost += volume(both & needed_without(sets, first, second));
        if (sets.size() <= most_searched) cost += cheapest_step(after(sets, first, second)).cost;
        if (cost < best.cost) best = {first, second, cost};
      }
    }
    return best;
  }

  Shape shape_of(Labels labels) const {
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      labels[axis] = equation_.lengths[labels[axis]];
    }
    return labels;
  }

  // The term as matrices whose rows and columns each run over several labels.
  Tensor as_matrices(const Term& term, const Labels& batch, const Labels& rows,
                     const Labels& columns) const {
    const Shape matrix = {checked_size("einsum", shape_of(rows)),
                          checked_size("einsum", shape_of(columns))};
    return reshaped(term.arranged(joined(joined(batch, rows), columns)),
                    joined(shape_of(batch), matrix));
  }

  Term contract(const Term& x, const Term& y, const LabelSet& kept) const {
    const LabelSet shared = label_set(x.labels) & label_set(y.labels);
    const Labels batch = among(x.labels, shared & kept);
    const Labels rows = among(x.labels, ~shared);
    const Labels columns = among(y.labels, ~shared);
    // Swapped, the operands give the output's order without a transpose.
    const Labels& output = equation_.output;
    if (!rows.empty() && !columns.empty() &&
        axis_of(output, columns[0]) < axis_of(output, rows[0])) {
      return contract(y, x, kept);
    }
    // The larger operand sets the order of the summed labels, so that it is the one not copied.
    const Labels summed = among((x.value.size() < y.value.size() ? y : x).labels, shared & ~kept);
    if (summed.empty()) return multiply_terms(x, y, joined(x.labels, columns));
    const Labels labels = joined(joined(batch, rows), columns);
    const Tensor result =
        matmul(as_matrices(x, batch, rows, summed), as_matrices(y, batch, summed, columns));
    return {reshaped(result, shape_of(labels)), labels};
  }

  Term multiply_terms(const Term& x, const Term& y, const Labels& labels) const {
    const auto aligned = [&](const Term& term) {
      const LabelSet own = label_set(term.labels);
      Shape shape = shape_of(labels);
      for (std::size_t axis = 0; axis < labels.size(); ++axis) {
        if (!own[labels[axis]]) shape[axis] = 1;
      }
      return reshaped(term.arranged(among(labels, own)), shape);
    };
    return {aligned(x) * aligned(y), labels};
  }

  const Equation& equation_;
  LabelSet output_;
};

struct Einsum : Op {
  static constexpr auto name = "Einsum";
  static constexpr auto function = "einsum";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = numbers;
  std::string text;

  void fields(Fields& field) { field("equation", text); }

  Tensor forward(const Tensors& operands) const {
    const Equation equation = parse_equation(text, operands);
    // Halves are rounded once, at the end.
    const DType dtype = operands[0].dtype();
    std::vector<Term> terms;
    terms.reserve(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Tensor& x = operands[i];
      check_same_dtype(function, operands[0], x, "the operands");
      terms.push_back(term_of(widened(x), equation.inputs[i]));
    }
    return in_dtype(Contraction(equation).evaluate(std::move(terms)), dtype);
  }
};

}  // namespace

void list_einsum_ops(OpList& ops) { ops.add<Einsum>(); }

}  // namespace xtape::detail

xtape::Tensor xtape::einsum(const std::string& equation, const Tensors& operands) {
  return detail::run(detail::Einsum{{}, equation}, operands);
}
