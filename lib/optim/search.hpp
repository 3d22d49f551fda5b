// Running a search for a root or a minimum, unseen by tapes, and as one op where that is traced.
// The search gives a constant, to which optim/implicit.hpp adds the derivatives.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "optim/bounds.hpp"
#include "transforms/pure_function.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/optim/lbfgs.hpp"

namespace xtape::detail {

/// The user's function of a vector, as a search evaluates it: the closure itself, or its program.
class Subject {
 public:
  /// What to compute of `f` at `x`, in ops and from nothing else.
  using Recipe = FunctionRef<Tensors(const Function& f, const Tensor& x)>;

  /// It refers to `f`.
  explicit Subject(const Function& f) : closure_(&f) {}
  Subject(SharedFunction f, const Tensors& captures);

  /// `name` is a literal that stands for this recipe alone.
  Tensors evaluate(std::string_view name, Recipe recipe, const Tensor& x);

  /// For what no recipe can give. It refers to this.
  Function function() const;

 private:
  const Function* closure_ = nullptr;
  SharedFunction pure_;
  Tensors inputs_;  // x, and then the captures
  std::map<std::string_view, Evaluator> evaluators_;
};

struct Search {
  /// A program may keep it, so it holds its options by value, and no tensor.
  std::function<Tensors(Subject& f, const Start& start)> run;
  /// Whether each element of `x` and of the results is a problem of its own, so that the rows of a
  /// `vmap` can be searched as one.
  bool is_elementwise = false;
};

/// `f` may be empty if the search does not evaluate its Subject, and tracers have given up.
Tensors run_search(const Search& search, const Function& f, const Start& start);

using MinimumSearch = std::function<optim::Minimum(Subject& f, const Start& start)>;

/// The same for a search that reports C++ numbers. Nothing tells whether its caller reads those, so
/// tracers must give up, unless it is for `tensors_only`.
optim::Minimum run_minimum_search(const char* function, const MinimumSearch& search,
                                  const Function& f, const Start& start, bool tensors_only);

/// A function of a pure one's first input, whose others are those of `inputs`. It refers to both.
Function of_first_input(const PureFunction& f, const Tensors& inputs);

}  // namespace xtape::detail
