#include "dispatch/call.hpp"

#include <limits>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

constexpr const char* kind_names[] = {"a bool",   "an integer", "a real number",
                                      "a string", "a dtype",    "a list of integers"};

template <class T>
T get(const Call& call, const char* name, std::optional<T> fallback) {
  const auto found = call.attrs().find(name);
  if (found == call.attrs().end()) {
    if (!fallback) fail<ValueError>(call.op(), "the attribute '", name, "' is missing");
    return *std::move(fallback);
  }
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  if (const auto* integer = std::get_if<std::int64_t>(&found->second)) {
    if constexpr (std::is_same_v<T, double>) return static_cast<double>(*integer);
    if constexpr (std::is_same_v<T, Call::Integers>) return {*integer};
  }
  fail<TypeError>(call.op(), "the attribute '", name, "' must be ", kind_names[Attr(T{}).index()],
                  ", got ", kind_names[found->second.index()]);
}

}  // namespace

const Tensor& Call::input(std::size_t index) const {
  expect_inputs(index + 1, std::numeric_limits<std::size_t>::max());
  check_defined(op_, inputs_[index]);
  return inputs_[index];
}

void Call::expect_inputs(std::size_t least, std::size_t most) const {
  const std::size_t count = inputs_.size();
  if (count >= least && count <= most) return;
  const std::size_t bound = count < least ? least : most;
  fail<ValueError>(op_, "expected ",
                   least == most   ? ""
                   : count < least ? "at least "
                                   : "at most ",
                   bound, bound == 1 ? " input" : " inputs", ", got ", count);
}

bool Call::flag(const char* name, bool fallback) const { return get<bool>(*this, name, fallback); }

std::int64_t Call::integer(const char* name, std::optional<std::int64_t> fallback) const {
  return get(*this, name, fallback);
}

double Call::real(const char* name, std::optional<double> fallback) const {
  return get(*this, name, fallback);
}

std::string Call::string(const char* name, const char* fallback) const {
  return get(*this, name, fallback != nullptr ? std::optional<std::string>(fallback) : none);
}

DType Call::dtype(const char* name, std::optional<DType> fallback) const {
  return get(*this, name, fallback);
}

Call::Integers Call::integers(const char* name, std::optional<Integers> fallback) const {
  return get(*this, name, std::move(fallback));
}

std::int64_t Call::integer(std::size_t index, const char* name,
                           std::optional<std::int64_t> fallback) const {
  if (index >= inputs_.size()) return integer(name, fallback);
  if (input(index).size() != 1) {
    fail<ShapeError>(op_, name, " must be one integer, got shape ", input(index).shape());
  }
  return integers(index, name)[0];
}

Call::Integers Call::integers(std::size_t index, const char* name,
                              std::optional<Integers> fallback) const {
  if (index >= inputs_.size()) return integers(name, std::move(fallback));
  check_dtype(op_, input(index).dtype(), detail::integers, name);
  constexpr std::int64_t most = 1 << 24;  // a broadcast view can be longer than memory
  if (input(index).size() > most) {
    fail<ShapeError>(op_, name, " must hold at most ", most, " integers, got ",
                     input(index).size());
  }
  return input(index).to_vector<std::int64_t>();
}

Axes Call::axes(std::size_t index, const char* name) const {
  if (!has(name) && has("axis")) name = "axis";  // as TensorFlow's Python functions spell it
  if (index >= inputs_.size() && !has(name)) return all;
  Axes axes;
  for (const std::int64_t axis : integers(index, name)) {
    if (axis != static_cast<int>(axis)) fail<ShapeError>(op_, "axis ", axis, " is out of range");
    axes.push_back(static_cast<int>(axis));
  }
  return axes;
}

}  // namespace xtape::detail
