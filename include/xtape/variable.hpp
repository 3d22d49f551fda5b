/// \file
/// Variable, the one thing in xtape that changes, and Operand, which most ops take.
#pragma once

#include <complex>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape {
namespace detail {
struct VariableSlot;
struct VariableAccess;
}  // namespace detail

/// How a Variable is made.
struct VariableOptions {
  std::string name = {};  ///< "Variable" if empty. The enclosing NameScope qualifies it.
  bool trainable = true;  ///< Whether tapes watch it when it is read.
};

/// A named slot holding a Tensor of fixed dtype and shape. Copies are the same slot. Assignment
/// never changes a Tensor read earlier, so a tape differentiates at the values that it saw.
class XTAPE_API Variable {
 public:
  /// A new slot holding `initial`.
  explicit Variable(const Tensor& initial, VariableOptions options = {});
  // No move: a Variable always has a slot.
  Variable(const Variable&) = default;
  Variable& operator=(const Variable&) = default;
  ~Variable() = default;

  /// Reads the current value. Recording tapes see the read.
  Tensor value() const;
  /// Reads the current value wherever a Tensor is wanted.
  operator Tensor() const { return value(); }

  /// The name, qualified by the NameScope it was made in.
  const std::string& name() const;
  /// Whether tapes watch it when it is read.
  bool trainable() const;
  /// Freezes or thaws it.
  void set_trainable(bool trainable);
  /// Whether `other` is a copy of this Variable. (`==` compares elements.)
  bool is(const Variable& other) const { return slot_ == other.slot_; }

  /// Replaces the value with one of the same dtype and shape. No gradient flows through this.
  void assign(const Tensor& value);
  /// Adds `delta` to the value, atomically.
  void assign_add(const Tensor& delta);
  /// Subtracts `delta` from the value, atomically.
  void assign_sub(const Tensor& delta);

  /// As `Tensor::dtype`.
  DType dtype() const;
  /// As `Tensor::shape`.
  const Shape& shape() const;
  /// As `Tensor::rank`.
  int rank() const { return static_cast<int>(shape().size()); }
  /// As `Tensor::size`.
  std::int64_t size() const;
  /// As `Tensor::dim`.
  std::int64_t dim(int axis) const;
  /// As `Tensor::item`.
  template <class T>
  T item() const {
    return value().item<T>();
  }
  /// As `Tensor::to_vector`.
  template <class T>
  std::vector<T> to_vector() const {
    return value().to_vector<T>();
  }
  /// As a Tensor's truth.
  explicit operator bool() const { return static_cast<bool>(value()); }
  /// As `Tensor::summarize`.
  std::string summarize(SummarizeOptions options = {}) const;
  /// As `Tensor::operator[]`.
  Tensor operator[](std::int64_t position) const { return value()[position]; }
  /// As `Tensor::operator()`.
  template <class... Indices>
  Tensor operator()(const Indices&... indices) const {
    return value()(indices...);
  }
  /// As `Tensor::at`, but an assignment: it is atomic, and no gradient flows through it.
  template <class... Indices, detail::IfIndices<Indices...> = 0>
  detail::Part<sizeof...(Indices)> at(const Indices&... indices) {
    return {nullptr, this, {{detail::Index(indices)...}}, {}};
  }
  /// The same for the rows that an integer tensor lists.
  template <std::size_t count = 0>
  detail::Part<count> at(const Tensor& rows) {
    if (!rows.defined()) detail::throw_undefined("at");
    return {nullptr, this, {}, rows};
  }

 private:
  friend struct detail::VariableAccess;
  std::shared_ptr<detail::VariableSlot> slot_;
};

/// A list of Variables.
using Variables = std::vector<Variable>;

/// Prints the Variable's value.
XTAPE_API std::ostream& operator<<(std::ostream& stream, const Variable& variable);

/// A Tensor, a Variable or a number. A number takes the dtype of the tensor beside it.
///
/// It is a parameter type: like `std::string_view`, it refers to a named Tensor and must
/// not outlive it. It keeps anything else alive.
class Operand {
 public:
  /// Refers to a Tensor.
  Operand(const Tensor& tensor) : named_(&tensor) {}
  /// Keeps a temporary Tensor.
  Operand(Tensor&& tensor) : kept_(std::move(tensor)) {}
  /// Keeps a Variable, which the op reads.
  Operand(const Variable& variable) : variable_(variable) {}
  /// Keeps what a part holds.
  template <std::size_t count>
  Operand(const detail::Part<count>& part) : kept_(part) {}
  /// Keeps a real number.
  template <class T, IfNumber<T> = 0>
  Operand(T number) : number_(number) {}
  /// Keeps a complex number.
  template <class T>
  Operand(std::complex<T> number) : number_(number) {}
  /// Keeps a number of any type.
  Operand(const Scalar& number) : number_(number) {}

  /// The Tensor, or null.
  const Tensor* tensor() const {
    if (named_ != nullptr) return named_;
    return variable_ || number_ ? nullptr : &kept_;
  }
  /// The Variable, or null.
  const Variable* variable() const { return variable_ ? &*variable_ : nullptr; }
  /// The number, or null.
  const Scalar* number() const { return number_ ? &*number_ : nullptr; }

 private:
  const Tensor* named_ = nullptr;
  Tensor kept_;
  std::optional<Variable> variable_;
  std::optional<Scalar> number_;
};

namespace detail {

enum class Write : std::uint8_t { assign, add, subtract, multiply, divide };

/// A Part, whatever its number of indices.
struct Place {
  Tensor* tensor;
  Variable* variable;
  const Index* indices;
  std::size_t index_count;
  const Tensor& rows;
};

XTAPE_API void write_part(const Place& place, Write how, const Operand& value);
XTAPE_API Tensor read_part(const Place& place);

/// What `at` gives: a reference to a part of a Tensor or a Variable. A value has its dtype, and
/// broadcasts to the part. A write takes the time of the part, unless something else still sees the
/// old elements, which are then copied. Of rows that repeat, `=` keeps the last, `+=` and `-=`
/// take each, and `*=` and `/=` are a ValueError.
template <std::size_t count>
class Part {
 public:
  Part(const Part&) = default;
  ~Part() = default;

  /// Replaces the part.
  Part& operator=(const Operand& value) { return write(Write::assign, value); }
  /// Replaces it with what another holds.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): the value is read before it is written
  Part& operator=(const Part& other) { return write(Write::assign, other); }
  /// Adds to it.
  Part& operator+=(const Operand& value) { return write(Write::add, value); }
  /// Subtracts from it.
  Part& operator-=(const Operand& value) { return write(Write::subtract, value); }
  /// Multiplies it.
  Part& operator*=(const Operand& value) { return write(Write::multiply, value); }
  /// Divides it.
  Part& operator/=(const Operand& value) { return write(Write::divide, value); }

  /// What it holds now.
  operator Tensor() const { return read_part(place()); }

 private:
  friend class xtape::Tensor;
  friend class xtape::Variable;

  Part(Tensor* tensor, Variable* variable, const std::array<Index, count>& indices, Tensor rows)
      : tensor_(tensor), variable_(variable), indices_(indices), rows_(std::move(rows)) {}

  Place place() const { return {tensor_, variable_, indices_.data(), count, rows_}; }
  Part& write(Write how, const Operand& value) {
    write_part(place(), how, value);
    return *this;
  }

  Tensor* tensor_;
  Variable* variable_;
  std::array<Index, count> indices_;
  Tensor rows_;
};

}  // namespace detail

/// The signature of an op on one tensor.
using Unary = Tensor(const Tensor&);
/// The signature of an op on two operands.
using Binary = Tensor(const Operand&, const Operand&);

}  // namespace xtape
