#include "compile/loops/run.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "autodiff/gradient.hpp"
#include "compile/scalar/plan.hpp"
#include "core/map.hpp"
#include "core/pool.hpp"
#include "ops/array/movement.hpp"
#include "ops/product/blocking.hpp"
#include "ops/product/gemm.hpp"
#include "program/interpret.hpp"

namespace xtape::detail::loops {
namespace {

/// A run that needs no more working space has it on the stack.
constexpr std::int64_t stack_bytes = 16 << 10;

/// The kernels around a product of this size use wide vectors too, so the clock is low already.
constexpr std::int64_t least_wide_work = 2048;

std::int64_t table_bytes(const Script& script) {
  const std::size_t bytes = script.pointer_count * (sizeof(void*) + sizeof(Tensor)) +
                            script.most_bindings * sizeof(void*);
  return scalar::rounded_up(static_cast<std::int64_t>(bytes), 64);
}

// Its working space holds the pointers and their tensors, the arenas, and the kernels' scratch.
class Run {
 public:
  Run(const Script& script, const scalar::Executable& kernels, const Program& program,
      Inputs inputs, std::byte* space)
      : script_(script),
        kernels_(kernels),
        program_(program),
        inputs_(inputs),
        pointers_(reinterpret_cast<void**>(space)),
        tensors_(reinterpret_cast<Tensor*>(pointers_ + script.pointer_count)),
        bound_(reinterpret_cast<void**>(tensors_ + script.pointer_count)),
        scratch_(space + table_bytes(script)) {
    std::uninitialized_default_construct(tensors_ + arena_count, tensors_ + script.pointer_count);
    for (Pointer arena = 0; arena < arena_count; ++arena) {
      pointers_[arena] = std::exchange(scratch_, scratch_ + script.arena_bytes[arena]);
    }
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { std::destroy(tensors_ + arena_count, tensors_ + script_.pointer_count); }

  int run(Span<Tensor> outputs) {
    for (const auto& [pointer, constant] : script_.constants)
      pointers_[pointer] = node(constant).data;
    for (const std::size_t input : script_.packed_inputs) {
      const Node& given = node(*inputs_[input]);
      pointers_[arena_count + input] = given.data;
      if (XTAPE_UNLIKELY(!given.contiguous)) hold(arena_count + input, packed(*inputs_[input]));
    }
    for (const Action& action : script_.actions) {
      if (const auto* launch = std::get_if<Launch>(&action)) {
        const Binding* binding = script_.bindings.data() + launch->first_binding;
        for (std::size_t i = 0; i < launch->binding_count; ++i) {
          bound_[i] = static_cast<std::byte*>(pointers_[binding[i].pointer]) + binding[i].bytes;
        }
        if (const int code = kernels_.run(launch->kernel, bound_, scratch_)) return code;
      } else {
        std::visit([&](const auto& other) { perform(other); }, action);
      }
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!script_.outputs[i]) continue;
      outputs[i] = take(*script_.outputs[i]);
      if (XTAPE_UNLIKELY(!is_unique(outputs[i]) || !node(outputs[i]).contiguous))
        outputs[i] = as_result(std::move(outputs[i]));
    }
    return 0;
  }

 private:
  void hold(std::size_t pointer, Tensor tensor) {
    pointers_[pointer] = node(tensor).data;
    tensors_[pointer] = std::move(tensor);
  }

  const Tensor& source_of(const Argument& argument) const {
    if (argument.constant.defined()) return argument.constant;
    const Tensor& held = tensors_[argument.pointer];
    return held.defined() ? held : *inputs_[argument.pointer - arena_count];
  }

  Tensor take(const Argument& argument) {
    Tensor source =
        argument.dies ? std::move(tensors_[argument.pointer]) : Tensor(source_of(argument));
    if (argument.region) return view(source, *argument.region);
    return source;
  }

  template <class T>
  T* at(Address address) const {
    return static_cast<T*>(pointers_[address.pointer]) + address.offset;
  }

  static void perform(const Launch& /*launch*/) {}

  __attribute__((always_inline)) void perform(const Allocate& action) {
    const std::int64_t size = size_of(action.shape);
    hold(action.pointer, TensorAccess::adopt(new_node(action.dtype, action.shape, size,
                                                      size * dtype_size(action.dtype))));
  }

  void perform(const Reuse& action) {
    const Pointer pointer = action.allocate.pointer;
    hold(pointer, action.spares->lend([&] {
      perform(action.allocate);
      perform(action.fill);
      return std::move(tensors_[pointer]);
    }));
  }

  void perform(const Release& action) { tensors_[action.pointer] = Tensor(); }

  void perform(const Fill& action) const {
    with_size(element_bytes(action.dtype), [&](auto size) {
      auto* to = static_cast<char*>(pointers_[action.to.pointer]) + action.to.offset * size;
      if (action.bits == 0 && action.count > 1) {
        std::memset(to, 0, action.count * size);
        return;
      }
      const std::size_t bytes = std::min<std::size_t>(size, sizeof action.bits);
      for (std::int64_t i = 0; i < action.count; ++i)
        std::memcpy(to + i * size, &action.bits, bytes);
    });
  }

  void perform(const Multiply& action) const {
    visit<wide_floats>(action.dtype, [&](auto zero) {
      using T = decltype(zero);
      const auto matrix = [&](const Multiply::Factor& x) {
        return Matrix<T>{at<T>(x.first), x.row_stride, x.column_stride};
      };
      const T* bias = action.bias ? at<T>(*action.bias) : nullptr;
      const Matrix<T> a = matrix(action.a), b = matrix(action.b);
      T* const c = at<T>(action.product);
      if (!action.is_one_block) {
        return gemm<T>(action.m, action.n, action.k, a, b, c, action.n, Update::assign, bias);
      }
      const bool fills_wide =
          action.n * sizeof(T) > 32 && action.m * action.n * action.k >= least_wide_work;
      const auto& tiles = tile_kernels<T>(fills_wide ? Width::wide : Width::narrow);
      tiles.multiply({action.m,
                      action.n,
                      action.k,
                      a,
                      {b.data, b.row_stride, tiles.width},
                      c,
                      action.n,
                      Update::assign,
                      bias});
    });
  }

  // An elementwise op can write over any dead input, where that pays, and another over its first.
  void perform(const Invoke& action) {
    const std::size_t count = action.arguments.size();
    const bool is_elementwise = action.step->def->calculus == Calculus::elementwise;
    SmallArray<Tensor, 8> owned(count), results(action.results.size());
    SmallArray<const Tensor*, 8> operands(count);
    Tensor* spent = nullptr;
    for (std::size_t i = 0; i < count; ++i) {
      const Argument& argument = action.arguments[i];
      const bool is_lent = !argument.dies && !argument.region &&
                           (argument.constant.defined() || !tensors_[argument.pointer].defined());
      operands[i] = is_lent ? &source_of(argument) : &(owned[i] = take(argument));
      const bool suits = is_elementwise ? node(*operands[i]).size > most_small_size : i == 0;
      if (argument.dies && suits && spent == nullptr) spent = &owned[i];
    }
    run_step(program_, *action.step, {operands.data(), count},
             {results.data(), action.results.size()}, spent);
    for (std::size_t i = 0; i < action.results.size(); ++i) {
      const bool must_pack = action.results[i].is_packed && !node(results[i]).contiguous;
      hold(action.results[i].pointer, must_pack ? packed(results[i]) : std::move(results[i]));
    }
  }

  const Script& script_;
  const scalar::Executable& kernels_;
  const Program& program_;
  Inputs inputs_;
  void** pointers_;
  Tensor* tensors_;
  void** bound_;
  std::byte* scratch_;
};

}  // namespace

std::int64_t space_bytes(const Script& script, const scalar::Executable& kernels) {
  std::int64_t bytes = table_bytes(script) + static_cast<std::int64_t>(kernels.scratch_bytes());
  for (const std::int64_t arena : script.arena_bytes) bytes += arena;
  return bytes;
}

int run_script(const Script& script, const scalar::Executable& kernels, const Program& program,
               std::int64_t bytes, Inputs inputs, Span<Tensor> outputs) {
  alignas(scalar::scratch_alignment) std::byte on_stack[stack_bytes];
  std::optional<Scratch<std::byte>> pooled;
  if (bytes > stack_bytes) pooled.emplace(bytes);
  return Run(script, kernels, program, inputs, pooled ? pooled->data() : on_stack).run(outputs);
}

}  // namespace xtape::detail::loops
