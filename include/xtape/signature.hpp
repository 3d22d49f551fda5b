/// \file
/// How `vmap` and `compile` see any function as one from a list of tensors to a list. There is
/// nothing here for a program to use.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// A function's result, taken apart.
struct FlatResult {
  Tensors tensors;
  /// The lengths of the lists in it and the bits of its C++ numbers, or null if it has none.
  std::shared_ptr<const std::vector<std::int64_t>> rest = nullptr;
};

using FlatFunction = std::function<FlatResult(const Tensors&)>;

struct AnyMember {
  template <class T>
  operator T() const;
};

// Counting tries too few members on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
template <class Struct, class... Members>
constexpr auto takes_members(int /*preferred*/) -> decltype(Struct{Members{}...}, true) {
  return true;
}
#pragma GCC diagnostic pop
template <class Struct, class... Members>
constexpr bool takes_members(...) {
  return false;
}

template <class Struct, class... Members>
constexpr std::size_t member_count() {
  if constexpr (takes_members<Struct, AnyMember, Members...>(0)) {
    return member_count<Struct, AnyMember, Members...>();
  } else {
    return sizeof...(Members);
  }
}

template <class T, class = void>
inline constexpr bool is_tuple_like = false;
template <class T>
inline constexpr bool is_tuple_like<T, std::void_t<decltype(std::tuple_size<T>::value)>> = true;
template <class T>
inline constexpr bool is_list = false;
template <class T>
inline constexpr bool is_list<std::vector<T>> = true;

/// Shows `visitor` each tensor, list and number in `value`, in order.
template <class T, class Visitor>
void visit_parts(T& value, Visitor& visitor) {
  const auto each = [&](auto&... parts) { (visit_parts(parts, visitor), ...); };
  if constexpr (std::is_same_v<T, Tensor>) {
    visitor.tensor(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    visitor.number(value);
  } else if constexpr (is_list<T>) {
    std::size_t length = value.size();
    visitor.number(length);
    value.resize(length);
    for (auto& item : value) each(item);
  } else if constexpr (is_tuple_like<T>) {
    std::apply(each, value);
  } else {
    static_assert(std::is_aggregate_v<T>,
                  "the result must be a Tensor, or a vector, pair, tuple, array or struct of them");
    constexpr std::size_t count = member_count<T>();
    static_assert(count >= 1 && count <= 6, "a struct of results must have 1 to 6 members");
    if constexpr (count == 1) {
      auto& [a] = value;
      each(a);
    } else if constexpr (count == 2) {
      auto& [a, b] = value;
      each(a, b);
    } else if constexpr (count == 3) {
      auto& [a, b, c] = value;
      each(a, b, c);
    } else if constexpr (count == 4) {
      auto& [a, b, c, d] = value;
      each(a, b, c, d);
    } else if constexpr (count == 5) {
      auto& [a, b, c, d, e] = value;
      each(a, b, c, d, e);
    } else {
      auto& [a, b, c, d, e, f] = value;
      each(a, b, c, d, e, f);
    }
  }
}

struct Flattener {
  Tensors tensors;
  std::vector<std::int64_t> rest;

  void tensor(Tensor& x) { tensors.push_back(std::move(x)); }
  template <class T>
  void number(const T& value) {
    static_assert(sizeof(T) <= sizeof(std::int64_t));
    std::memcpy(&rest.emplace_back(), &value, sizeof(T));
  }
};

struct Assembler {
  Tensor* tensors;
  const std::int64_t* rest;

  void tensor(Tensor& x) { x = std::move(*tensors++); }
  template <class T>
  void number(T& value) {
    std::memcpy(&value, rest++, sizeof(T));
  }
};

template <class Result>
FlatResult flatten(Result result) {
  if constexpr (std::is_same_v<Result, Tensors>) {
    return {std::move(result)};
  } else {
    Flattener parts;
    visit_parts(result, parts);
    if (parts.rest.empty()) return {std::move(parts.tensors)};
    return {std::move(parts.tensors),
            std::make_shared<const std::vector<std::int64_t>>(std::move(parts.rest))};
  }
}

template <class Result>
Result assemble([[maybe_unused]] FlatResult flat) {
  if constexpr (std::is_same_v<Result, Tensors>) {
    return std::move(flat.tensors);
  } else if constexpr (!std::is_void_v<Result>) {
    Result result{};
    Assembler parts{flat.tensors.data(), flat.rest ? flat.rest->data() : nullptr};
    visit_parts(result, parts);
    return result;
  }
}

/// A function that takes `Arguments`, each a Tensor or the only one Tensors.
template <class Returned, class... Arguments>
struct Signature {
  using Result = Returned;
  using Function = std::function<Result(const Arguments&...)>;
  static constexpr bool takes_list = (std::is_same_v<Arguments, Tensors> || ...);
  static_assert(!takes_list || sizeof...(Arguments) == 1,
                "the function must take Tensors one by one, or one list");

  template <class F, std::size_t... index>
  static Result spread(F& f, [[maybe_unused]] const Tensors& list,
                       std::index_sequence<index...> /*unused*/) {
    if constexpr (takes_list) {
      return f(list);
    } else {
      return f(list[index]...);
    }
  }

  /// It is empty if `f` is.
  template <class F>
  static FlatFunction flat(F f) {
    if constexpr (std::is_pointer_v<F> || std::is_same_v<F, Function>) {
      if (!f) return nullptr;
    }
    return [held = std::make_shared<F>(std::move(f))](const Tensors& list) -> FlatResult {
      if constexpr (std::is_void_v<Result>) {
        spread(*held, list, std::index_sequence_for<Arguments...>());
        return {};
      } else {
        return flatten(spread(*held, list, std::index_sequence_for<Arguments...>()));
      }
    };
  }
};

template <class Parameter>
using ArgumentFor =
    std::conditional_t<std::is_same_v<std::decay_t<Parameter>, Tensors>, Tensors, Tensor>;

template <class Result, class... Parameters>
Signature<std::decay_t<Result>, ArgumentFor<Parameters>...> signature_of(Result (*)(Parameters...));
template <class Result, class Class, class... Parameters>
Signature<std::decay_t<Result>, ArgumentFor<Parameters>...> signature_of(
    Result (Class::*)(Parameters...));
template <class Result, class Class, class... Parameters>
Signature<std::decay_t<Result>, ArgumentFor<Parameters>...> signature_of(
    Result (Class::*)(Parameters...) const);

/// What has no one signature, such as a generic lambda, is taken for a function of one tensor.
template <class F, class = void>
struct SignatureFinder {
  using type = Signature<std::decay_t<std::invoke_result_t<F&, const Tensor&>>, Tensor>;
};
template <class F>
struct SignatureFinder<F, std::void_t<decltype(signature_of(&F::operator()))>> {
  using type = decltype(signature_of(&F::operator()));
};
template <class F>
struct SignatureFinder<F*> {
  using type = decltype(signature_of(std::declval<F*>()));
};

template <class F>
using SignatureOf = typename SignatureFinder<F>::type;

}  // namespace xtape::detail
