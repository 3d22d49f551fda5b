// Jacobians: one sweep of a tape in the cheaper direction, mapped over the rows of an identity.
#include <algorithm>

#include "autodiff/gradient.hpp"
#include "autodiff/sweep.hpp"
#include "ops/array/slice.hpp"
#include "ops/casts.hpp"
#include "program/rows.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

namespace xtape {
namespace detail {
namespace {

// A chunk of rows takes about this much memory, which a processor's last cache holds.
constexpr std::int64_t chunk_bytes = 8 << 20;
// Recording and batching a sweep costs about as much as this many sweeps.
constexpr std::int64_t most_looped = 3;
constexpr std::int64_t few_elements = 16;

// Rows [first, first + count) of an identity matrix. Those outside it are zeros.
Tensor identity_rows(std::int64_t first, std::int64_t count, std::int64_t size, DType dtype) {
  Tensor rows = allocate_zeros("jacobian", dtype, {count, size});
  for (std::int64_t i = std::max<std::int64_t>(-first, 0); i < std::min(count, size - first); ++i) {
    store_scalar("jacobian", 1, dtype,
                 mutable_data<char>(rows) + (i * size + first + i) * dtype_size(dtype));
  }
  return rows;
}

// Gives `take(first, results)` what `sweep` gives for each row of an identity, a chunk at a time.
void map_over_identity(const char* function, std::int64_t size, DType dtype, RowFunction sweep,
                       FunctionRef<void(std::int64_t, const Tensors&)> take) {
  const auto unit = [&](std::int64_t i) { return Tensors{identity_rows(i, 1, size, dtype)[0]}; };
  std::int64_t done = 0;
  if (size > most_looped) {
    const RowProgram program(function, sweep, unit(0));
    const std::int64_t chunk = std::max<std::int64_t>(chunk_bytes / program.bytes_a_row(), 1);
    try {
      for (; program.obstacle().empty() && done < size; done += chunk) {
        const std::int64_t count = std::min(chunk, size - done);
        take(done, program.run({identity_rows(done, count, size, dtype)}, done, false));
      }
      if (done >= size) program.finish(size);
    } catch (const Diverged&) {  // NOLINT(bugprone-empty-catch): the loop does the rest
    }
  }
  for (; done < size; ++done) {
    Tensors results = sweep(unit(done));
    for (Tensor& y : results) {
      if (y.defined()) y = expand_dims(y, 0);
    }
    take(done, results);
  }
}

// The Jacobians of one target. Each is built as [batch, target's row, source's row], where a plain
// Jacobian is a batch of one.
class Jacobians {
 public:
  Jacobians(const char* function, Tape& tape, const Tensor& target, Span<const Operand> operands,
            bool batched)
      : function_(function), tape_(tape), target_(target), batch_rank_(batched ? 1 : 0) {
    check_defined(function, target);
    for (const Operand& operand : operands) {
      const Source& source = sources_.emplace_back(function, tape, operand);
      values_.push_back(source.value);
      if (batched &&
          (target.rank() == 0 || source.shape->empty() || (*source.shape)[0] != target.dim(0))) {
        fail<ShapeError>(function, "the target and the source must have the same first dimension, ",
                         "got shapes ", target.shape(), " and ", *source.shape);
      }
    }
  }

  // Undefined where the source is unconnected. The caller holds a use of the tape.
  Tensors run() {
    if (const Sweep sweep(tape_, values_, {&target_, 1}); sweep.reaches(tape_.find(target_))) {
      extent_ = sweep.extent();
    } else {
      return Tensors(sources_.size());
    }
    Tensors results = forward_is_cheaper() ? by_columns_if_possible() : by_rows();
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      if (target_.size() == 0 || row_size(*sources_[i].shape) == 0) {
        results[i] = zeros_for(i);
      } else if (results[i].defined()) {
        results[i] = as_result(reshape(as_result(std::move(results[i])), shape_for(i)));
      }
    }
    return results;
  }

  Tensors run_with_zeros() {
    Tensors results = run();
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined()) results[i] = zeros_for(i);
    }
    return results;
  }

 private:
  std::int64_t batch_size() const { return product(target_.shape(), 0, batch_rank_); }
  std::int64_t row_size(const Shape& shape) const {
    return product(shape, batch_rank_, shape.size());
  }
  std::int64_t columns_of(std::size_t source) const {
    return values_[source] != nullptr ? row_size(*sources_[source].shape) : 0;
  }
  std::int64_t column_count() const {
    std::int64_t count = 0;
    for (std::size_t i = 0; i < sources_.size(); ++i) count += columns_of(i);
    return count;
  }

  // The derivative of a complex number in a real one is complex.
  bool has_two_parts(std::size_t source) const {
    return is_complex(target_.dtype()) && is_float(sources_[source].dtype);
  }
  DType dtype_for(std::size_t source) const {
    return has_two_parts(source) ? target_.dtype() : sources_[source].dtype;
  }
  Shape shape_for(std::size_t source) const {
    const Shape& shape = *sources_[source].shape;
    return joined(target_.shape(), subshape(shape, batch_rank_, shape.size()));
  }
  Tensor zeros_for(std::size_t source) const {
    return allocate_zeros(function_, dtype_for(source), shape_for(source));
  }

  // A complex source's gradient is not its tangent's transpose, so only reverse mode gives it.
  bool forward_is_cheaper() const {
    const auto is_real = [](const Source& source) { return !is_complex(source.dtype); };
    if (!std::all_of(sources_.begin(), sources_.end(), is_real)) return false;
    const std::int64_t rows = row_size(target_.shape()), columns = column_count();
    // On a few numbers an op's overhead is its cost, and forward mode has far less.
    const bool is_small = rows > most_looped && extent_.elements <= few_elements * extent_.values;
    return is_small ? 2 * columns <= 3 * rows : columns < rows;
  }

  // A vector as a seed for each row of the batch of a tensor.
  Tensor seed_for(const Tensor& vector, const Shape& shape) const {
    const Shape row = subshape(shape, batch_rank_, shape.size());
    const Tensor seed = row.size() == 1 ? vector : reshape(vector, row);
    return batch_rank_ == 0 ? seed : broadcast_to(seed, shape);
  }

  // Puts results of sweeps, which lie along the first axis, at `first` along axis 1 or 2 of the
  // source's Jacobian. If that is too large for memory, the first chunk finds it out.
  void place(Tensor& jacobian, std::size_t source, int axis, std::int64_t first,
             const Tensor& swept) const {
    const Shape shape{batch_size(), row_size(target_.shape()), row_size(*sources_[source].shape)};
    const std::int64_t count = swept.dim(0);
    const Tensor piece =
        transpose(reshape(in_dtype(swept, dtype_for(source)), {count, shape[0], shape[3 - axis]}),
                  axis == 1 ? Axes{1, 0, 2} : Axes{1, 2, 0});
    if (count == shape[axis]) {
      jacobian = piece;
      return;
    }
    if (!jacobian.defined()) jacobian = allocate_zeros(function_, piece.dtype(), shape);
    const Slice range{first, first + count};
    jacobian.at(all, axis == 1 ? range : Slice{}, axis == 2 ? range : Slice{}) = piece;
  }

  Tensors by_rows() {
    Sweep sweep(tape_, values_, {&target_, 1});
    const auto pull_back = [&](const Tensor& seed) {
      Tensors gradients(sources_.size());
      sweep.backward({&target_, 1}, &seed, gradients.data(), false);
      return gradients;
    };
    const auto one_row = [&](const Tensors& unit) {
      const Tensor seed = seed_for(unit[0], target_.shape());
      Tensors gradients = pull_back(seed), imaginary;
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        if (!has_two_parts(i) || !gradients[i].defined()) continue;
        if (imaginary.empty()) imaginary = pull_back(seed * std::complex<double>(0, 1));
        const DType part = real_dtype(target_.dtype());
        gradients[i] = complex(in_dtype(gradients[i], part), in_dtype(imaginary[i], part));
      }
      return gradients;
    };
    Tensors results(sources_.size());
    map_over_identity(function_, row_size(target_.shape()), target_.dtype(), one_row,
                      [&](std::int64_t first, const Tensors& rows) {
                        for (std::size_t i = 0; i < rows.size(); ++i) {
                          if (rows[i].defined()) place(results[i], i, 1, first, rows[i]);
                        }
                      });
    return results;
  }

  // Rows of an identity as seeds for each row of the batch of a source.
  Tensor seeds_for(const Source& source, std::int64_t first, std::int64_t count) const {
    const Shape& shape = *source.shape;
    Shape one_batch = joined({count}, shape);
    if (batch_rank_ == 1) one_batch[1] = 1;
    const Tensor seeds =
        reshape(identity_rows(first, count, row_size(shape), source.dtype), one_batch);
    return batch_rank_ == 0 ? seeds : broadcast_to(seeds, joined({count}, shape));
  }

  // The columns of all the sources lie side by side.
  Tensors by_columns() {
    Sweep sweep(tape_, values_, {&target_, 1});
    Tensors results(sources_.size());
    const std::int64_t chunk = std::max<std::int64_t>(chunk_bytes / (extent_.most_bytes + 1), 1);
    for (std::int64_t first = 0; first < column_count(); first += chunk) {
      const std::int64_t count = std::min(chunk, column_count() - first);
      const auto for_each_source = [&](const auto& f) {
        for (std::int64_t i = 0, start = 0; start < first + count; start += columns_of(i++)) {
          const std::int64_t low = std::max(first, start);
          const std::int64_t high = std::min(first + count, start + columns_of(i));
          if (high > low) f(i, start, low, high);
        }
      };
      Tensors seeds(sources_.size());
      for_each_source([&](std::int64_t i, std::int64_t start, auto /*low*/, auto /*high*/) {
        seeds[i] = seeds_for(sources_[i], first - start, count);
      });
      const Tensor columns = sweep.forward(
          seeds.data(), target_,
          [&](const Entry& entry, Tensor* in, Tensor* out, const RunningRules& rules) {
            push_rows(function_, entry, in, out, rules, count);
          });
      if (!columns.defined()) continue;
      for_each_source([&](std::int64_t i, std::int64_t start, std::int64_t low, std::int64_t high) {
        place(results[i], i, 2, low - start, narrow(columns, 0, low - first, high - low));
      });
    }
    return results;
  }

  // Forward mode asks more of users' rules. If the fault is not that, reverse mode meets it too.
  Tensors by_columns_if_possible() {
    try {
      return by_columns();
    } catch (const GradientError&) {
      return by_rows();
    }
  }

  const char* function_;
  Tape& tape_;
  const Tensor& target_;
  std::size_t batch_rank_;
  std::vector<Source> sources_;
  std::vector<Value*> values_;
  Sweep::Extent extent_;
};

Tensor of_tape(const char* function, const GradientTape& gradient_tape, const Tensor& target,
               const Operand& source, bool batched) {
  Tape& tape = TapeAccess::tape(gradient_tape);
  Jacobians jacobians(function, tape, target, {&source, 1}, batched);
  const Tape::Use use(tape, function);
  Tensor result = jacobians.run()[0];
  if (!result.defined()) throw_unconnected(function, tape, {&target, 1}, {&source, 1}, 0);
  return result;
}

// For each output, its Jacobian for each input.
std::vector<Tensors> of_function(const char* function, RowFunction f, const Tensors& inputs,
                                 bool batched = false) {
  Trace trace(function, f, inputs);
  std::vector<Tensors> results;
  for (const Tensor& output : trace.outputs()) {
    results.push_back(
        Jacobians(function, trace.tape(), output, trace.sources(), batched).run_with_zeros());
  }
  return results;
}

}  // namespace

Tensors jacobian_of_many(const ManyToOneFunction& f, const Tensors& inputs) {
  return std::move(of_function("jacobian", on_lists("jacobian", f), inputs)[0]);
}

std::vector<Tensors> hessian_of_many(const ManyToOneFunction& f, const Tensors& inputs) {
  callable("hessian", f);
  const auto gradients = [&](const Tensors& at) { return value_and_grads(f, at).grads; };
  return of_function("hessian", gradients, inputs);
}

}  // namespace detail

using namespace detail;

Tensor GradientTape::jacobian(const Tensor& target, const Operand& source) {
  return of_tape("jacobian", *this, target, source, false);
}

Tensor GradientTape::batch_jacobian(const Tensor& target, const Operand& source) {
  return of_tape("batch_jacobian", *this, target, source, true);
}

Tensor jacobian(const Function& f, const Tensor& x) {
  return of_function("jacobian", on_lists("jacobian", f), {x})[0][0];
}

Tensor batch_jacobian(const Function& f, const Tensor& x) {
  return of_function("batch_jacobian", on_lists("batch_jacobian", f), {x}, true)[0][0];
}

Tensor hessian(const Function& f, const Tensor& x) {
  const Function gradient = grad(f);
  return of_function("hessian", on_lists("hessian", gradient), {x})[0][0];
}

}  // namespace xtape
