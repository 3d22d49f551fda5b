/// \file
/// Recording a function once, to run it as fused machine code.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "xtape/signature.hpp"

namespace xtape {

/// How `compile` works.
struct CompileOptions {
  /// Whether a call that would record a second time, or run the function op by op, is instead a
  /// ValueError that names the cause. It suits a loop that has a deadline.
  bool strict = false;
};

namespace detail {

class ProgramCache;

/// What a Compiled does whatever its signature.
class XTAPE_API CompiledBase {
 public:
  /// How often it has called its function: to record it, or where no program would do.
  std::int64_t recordings() const;

  /// Its programs, with their ops before and after fusing and their guards, and why any call was
  /// not served by one.
  std::string summarize() const;

  /// C99 for the program last run: `int name(const T* in0, ..., T* out0, ...)`, on row-major
  /// arrays. It returns 0, or the number of a guard that failed. It needs only `<math.h>` and
  /// allocates nothing. Variables are written with their present values. What cannot be exported
  /// is a ValueError that names it.
  std::string to_c(const std::string& name) const;

  // No move: it always has a function.
  CompiledBase(const CompiledBase&) = default;
  CompiledBase& operator=(const CompiledBase&) = default;
  ~CompiledBase() = default;

 protected:
  CompiledBase(FlatFunction f, CompileOptions options);

  FlatResult call(const Tensor* const* arguments, std::size_t count) const;
  FlatResult call(const Tensors& arguments) const;

 private:
  std::shared_ptr<ProgramCache> programs_;
};

template <class Signature>
class CompiledAs;

template <class Result, class... Arguments>
class CompiledAs<Signature<Result, Arguments...>> : public CompiledBase {
 public:
  /// Gives what the function would.
  Result operator()(const Arguments&... arguments) const {
    if constexpr (Signature<Result, Arguments...>::takes_list) {
      return assemble<Result>(call(arguments...));
    } else {
      const Tensor* const list[] = {&arguments..., nullptr};
      return assemble<Result>(call(list, sizeof...(Arguments)));
    }
  }

 protected:
  using CompiledBase::CompiledBase;
};

}  // namespace detail

/// What `compile` gives. It is called as `F` is, from any number of threads, and converts to the
/// same `std::function`. Copies share their programs.
template <class F>
class Compiled : public detail::CompiledAs<detail::SignatureOf<F>> {
 public:
  /// As `compile`.
  explicit Compiled(F f, CompileOptions options = {})
      : detail::CompiledAs<detail::SignatureOf<F>>(detail::SignatureOf<F>::flat(std::move(f)),
                                                   options) {}
};

/// A function that gives what `f` gives, but that runs `f` only to record it, once for each set of
/// shapes and dtypes and for each way that its branches go. C++ numbers and Tensors that `f`
/// captures are fixed at the recording. Variables, optimizers and random draws stay live.
///
/// `f` takes Tensors one by one, or one list, or nothing. It returns a Tensor, or a vector, pair,
/// tuple, array or struct of them, or nothing.
template <class F>
Compiled<F> compile(F f, CompileOptions options = {}) {
  return Compiled<F>(std::move(f), options);
}

}  // namespace xtape
