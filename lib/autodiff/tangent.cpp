#include "autodiff/tangent.hpp"

#include <algorithm>
#include "dispatch/algebra.hpp"
#include "dispatch/batch.hpp"
#include "dispatch/registered.hpp"

#include "autodiff/sweep.hpp"
#include "core/check.hpp"
#include "core/small_array.hpp"
#include "core/tangent_link.hpp"

namespace xtape::detail {
namespace {

void add_term(Tensor& sum, Tensor&& term) {
  if (!sum.defined()) {
    sum = std::move(term);
  } else {
    algebra::add_to(sum, std::move(term));
  }
}

// Keeps what a rule gives for the inputs that are needed.
class Collector final : public Backward::Sink {
 public:
  Collector(const bool* needed, Tensor* results) : needed_(needed), results_(results) {}

  void take(const Entry& /*entry*/, int input, Tensor&& gradient) override {
    if (needed_[input] && gradient.defined()) add_term(results_[input], std::move(gradient));
  }
  Tensor& total(const Entry& entry, int input, Region* /*part*/) override {
    const Recorded op(entry);
    Tensor& sum = results_[input];
    if (!sum.defined())
      sum = allocate_zeros("gradient", op.input_dtype(input), op.input_shape(input));
    return sum;
  }

 private:
  const bool* needed_;
  Tensor* results_;
};

// The edges of an op that is still running. They hold no references, since the caller's tensors
// outlive them and counting would be a fifth of a small op's time.
class BorrowedEdges {
 public:
  BorrowedEdges(const OpCall& call, std::size_t inputs, std::size_t outputs)
      : edges_(inputs + outputs), count_(inputs + outputs) {
    for (std::size_t i = 0; i < count_; ++i) {
      const Tensor& tensor = i < inputs ? *call.inputs[i] : call.outputs[i - inputs];
      edges_[i].saved = TensorAccess::adopt(&node(tensor));
    }
  }
  BorrowedEdges(const BorrowedEdges&) = delete;
  BorrowedEdges& operator=(const BorrowedEdges&) = delete;
  ~BorrowedEdges() {
    for (std::size_t i = 0; i < count_; ++i) TensorAccess::disown(edges_[i].saved);
  }

  Edge* data() { return edges_.data(); }

 private:
  SmallArray<Edge, 3> edges_;
  std::size_t count_;
};

// In place of a count of rows, for tangents that are not mapped.
constexpr std::int64_t unmapped = 0;

// The Jacobian is diagonal, so the rule, which multiplies by its conjugate, serves both ways. It
// broadcasts, and so serves many rows too.
Tensor through_elementwise(const Entry& entry, Tensor* tangents, std::int64_t count) {
  const Recorded op(entry);
  const Shape& shape = op.output_shape();
  const bool complex = is_complex(op.output_dtype());
  SmallArray<bool> needed(entry.input_count);
  SmallArray<Tensor> terms(entry.input_count);
  Collector collector(needed.data(), terms.data());
  Tensor sum;
  for (int i = 0; i < op.input_count(); ++i) {
    if (!tangents[i].defined()) continue;
    needed[i] = true;
    if (count != unmapped && node(tangents[i]).shape.size() <= shape.size()) {
      const Batch::Input input{&tangents[i], &op.input_shape(i), true};
      tangents[i] = Batch(count, {&input, 1}, shape, nullptr).aligned(0, shape.size());
    }
    if (complex) tangents[i] = algebra::conjugate(tangents[i]);
    Backward(entry, &tangents[i], needed.data(), collector).run();
    needed[i] = false;
    if (terms[i].defined()) add_term(sum, std::move(terms[i]));
  }
  if (!sum.defined()) return sum;
  if (complex) sum = algebra::conjugate(sum);
  const Shape& got = node(sum).shape;
  if (count == unmapped) return got == shape ? sum : algebra::broadcast(sum, shape);
  const bool is_whole =
      got.size() == shape.size() + 1 && std::equal(shape.begin(), shape.end(), got.begin() + 1);
  return is_whole ? sum : algebra::broadcast(sum, joined({count}, shape));
}

// Runs the entry's op on other inputs, of which those that are their own `tangents` have the rows.
bool run_again(const Entry& entry, Inputs inputs, Tensor* tangents, Tensor* outputs,
               std::int64_t count) {
  const Span<Tensor> results(outputs, entry.output_count);
  Tensor* spent =
      entry.def->calculus == Calculus::linear && inputs[0] == tangents ? tangents : nullptr;
  if (count == unmapped) return entry.def->run(entry.state, inputs, results, spent);
  const Recorded op(entry);
  SmallArray<Batch::Input, 16> rows(inputs.size());
  for (int i = 0; i < op.input_count(); ++i) {
    rows[i] = {inputs[i], &op.input_shape(i), inputs[i] == &tangents[i]};
  }
  return Batch(count, {rows.data(), inputs.size()}, op.output_shape(), spent)
      .run(*entry.def, entry.state, results);
}

bool through_linear(const Entry& entry, Tensor* tangents, Tensor* outputs, std::int64_t count) {
  const Recorded op(entry);
  SmallArray<Tensor> zeros(entry.input_count);
  SmallArray<const Tensor*, 16> inputs(entry.input_count);
  for (int i = 0; i < op.input_count(); ++i) {
    if (tangents[i].defined()) {
      inputs[i] = &tangents[i];
    } else if (is_differentiable(op.input_dtype(i))) {
      inputs[i] = &(zeros[i] = filled(op.input_shape(i), op.input_dtype(i), 0));
    } else {
      inputs[i] = &op.input(i);
    }
  }
  return run_again(entry, {inputs.data(), entry.input_count}, tangents, outputs, count);
}

bool through_bilinear(const Entry& entry, Tensor* tangents, Tensor* outputs, std::int64_t count) {
  SmallArray<const Tensor*> inputs(entry.input_count);
  Tensor sum;
  for (int side = 0; side < 2; ++side) {
    if (!tangents[side].defined()) continue;
    for (std::uint32_t i = 0; i < entry.input_count; ++i) inputs[i] = &entry.edges[i].saved;
    inputs[side] = &tangents[side];
    Tensor term;
    if (!run_again(entry, {inputs.data(), entry.input_count}, tangents, &term, count)) return false;
    add_term(sum, std::move(term));
  }
  outputs[0] = std::move(sum);
  return true;
}

// False if the op's calculus says nothing of its tangents.
bool through_calculus(const Entry& entry, Tensor* tangents, Tensor* outputs, std::int64_t count) {
  const Calculus calculus = entry.def->calculus;
  if (entry.rule || entry.def->tangent != nullptr) return false;
  if (calculus == Calculus::linear) return through_linear(entry, tangents, outputs, count);
  if (calculus == Calculus::bilinear) return through_bilinear(entry, tangents, outputs, count);
  if (calculus == Calculus::elementwise) outputs[0] = through_elementwise(entry, tangents, count);
  return calculus == Calculus::elementwise;
}

void check_tangents(const Entry& entry, Tensor* outputs, const RunningRules& rules) {
  for (Tensor& tangent : Span<Tensor>(outputs, entry.output_count)) {
    if (!tangent.defined()) continue;
    rules.check(*entry.def, tangent, "forward derivative");
    if (!is_differentiable(node(tangent).dtype)) tangent = Tensor();
  }
}

// A rule is the linear map u -> J'u. Its own gradient with respect to u, seeded with t, is Jt.
void through_transposed_rule(const Entry& entry, const Tensor* tangents, Tensor* outputs,
                             bool exact) {
  const Recorded op(entry);
  const MayRecord may_record;
  Tape tape;
  Tensors cotangents(entry.output_count);
  std::vector<Value*> sources(entry.output_count);
  for (int i = 0; i < op.output_count(); ++i) {
    if (!is_differentiable(op.output_dtype(i))) continue;
    cotangents[i] = filled(op.output_shape(i), op.output_dtype(i), 1);
    sources[i] = tape.watch(cotangents[i]);
  }
  SmallArray<bool> needed(entry.input_count);
  for (int i = 0; i < op.input_count(); ++i) needed[i] = tangents[i].defined();
  Tensors given(entry.input_count);
  Collector collector(needed.data(), given.data());
  Backward(entry, cotangents.data(), needed.data(), collector).run();
  if (exact && entry.rule && !tape.is_linear()) {
    throw OpaqueRuleError(text(entry.def->name, ": the rule is not linear in its gradient"));
  }

  Tensors targets, seeds;
  for (int i = 0; i < op.input_count(); ++i) {
    if (!given[i].defined()) continue;
    targets.push_back(fit_to_input(entry, i, std::move(given[i])));
    seeds.push_back(tangents[i]);
    if (tape.has_read_out() && !tape.tracks(targets.back())) {
      throw OpaqueRuleError(text(entry.def->name,
                                 ": forward mode needs a rule that is written in ops, but this one "
                                 "reads its gradient out with item(), to_vector() or data()"));
    }
  }
  const Tape::Use use(tape, "jvp");
  Sweep(tape, sources).backward(targets, seeds.data(), outputs, true);
}

}  // namespace

void push_tangents(const Entry& entry, Tensor* inputs, Tensor* outputs, const RunningRules& rules,
                   bool exact) {
  rules.enter(entry);
  if (!entry.rule && entry.def->tangent != nullptr) {
    entry.def->tangent(entry.state, Recorded(entry), inputs, outputs);
  } else if (!through_calculus(entry, inputs, outputs, unmapped)) {
    through_transposed_rule(entry, inputs, outputs, exact);
  }
  check_tangents(entry, outputs, rules);
}

bool push_rows_of_tangents(const Entry& entry, Tensor* inputs, Tensor* outputs,
                           const RunningRules& rules, std::int64_t count) {
  rules.enter(entry);
  if (!through_calculus(entry, inputs, outputs, count)) return false;
  check_tangents(entry, outputs, rules);
  return true;
}

void ForwardLevel::seed(const Tensor& x, const Tensor& tangent) const {
  attach_tangent(x, id(), tangent, nullptr);
}

Tensor ForwardLevel::tangent_of(const Tensor& x) const {
  const TangentLink* link = find_tangent(x, id());
  if (link == nullptr) return {};
  if (link->missing_rule != nullptr) throw_missing_rule(link->missing_rule);
  return link->tangent;
}

bool ForwardLevel::tracks(const Tensor& x) const { return find_tangent(x, id()) != nullptr; }

bool ForwardLevel::note_read_out(const Tensor& x) {
  has_read_out_ = has_read_out_ || tracks(x);
  return tracks(x);
}

void ForwardLevel::record(const OpCall& call) {
  if (call.cuts) return;
  with_arity(call.inputs.size(), call.outputs.size(),
             [&](auto inputs, auto outputs) { follow(call, inputs, outputs); });
}

template <class InputCount, class OutputCount>
void ForwardLevel::follow(const OpCall& call, InputCount input_count,
                          OutputCount output_count) const {
  SmallArray<Tensor, 3> tangents(input_count + output_count);
  // A missing rule is an error only if the result depends on it, so it travels like a tangent.
  const char* missing_rule = !call.rule && call.def.backward == nullptr ? call.def.name : nullptr;
  bool any = false;
  for (std::size_t i = 0; i < input_count; ++i) {
    if (TangentLink* link = find_tangent(*call.inputs[i], id())) {
      any = true;
      // The tangent of an input that was written over may be too, unless it is another input's.
      const bool is_spent = call.inputs[i] == call.spent &&
                            std::count(call.inputs.begin(), call.inputs.end(), call.spent) == 1;
      tangents[i] = is_spent ? std::move(link->tangent) : link->tangent;
      if (link->missing_rule != nullptr) missing_rule = link->missing_rule;
    }
  }
  if (!any) return;

  if (missing_rule == nullptr) {
    BorrowedEdges edges(call, input_count, output_count);
    const Entry entry{&call.def,
                      const_cast<void*>(call.state),
                      edges.data(),
                      static_cast<std::uint32_t>(input_count),
                      static_cast<std::uint32_t>(output_count),
                      call.rule};
    const Pause pause(id());
    push_tangents(entry, tangents.data(), tangents.data() + input_count, RunningRules());
  }
  for (std::size_t i = 0; i < output_count; ++i) {
    Tensor& tangent = tangents[input_count + i];
    if (tangent.defined() ||
        (missing_rule != nullptr && is_differentiable(call.outputs[i].dtype()))) {
      attach_tangent(call.outputs[i], id(), std::move(tangent), missing_rule);
    }
  }
}

}  // namespace xtape::detail
