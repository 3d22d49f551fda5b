#include "compile/c/function.hpp"

#include <algorithm>

#include "compile/c/source.hpp"
#include "ops/array/movement.hpp"

namespace xtape::detail {
namespace {

using loops::arena_count;
using loops::arena_dtypes;
using scalar::c_type;

constexpr auto function = "to_c";
/// More working space than this is static, as a small processor's stack would not hold it.
constexpr std::int64_t most_on_the_stack = 16 << 10;

class FunctionWriter {
 public:
  FunctionWriter(const Program& program, const loops::Script& script)
      : program_(program), script_(script), pointers_(script.pointer_count) {}

  std::string write(const std::string& name, const std::vector<const Guard*>& guards) {
    for (const loops::Action& action : script_.actions) {
      if (const auto* invoke = std::get_if<loops::Invoke>(&action)) {
        fail<ValueError>(function, "cannot export ", name_of(*invoke->step), " on ",
                         described(program_.operands[invoke->step->first_operand]), " to C");
      }
    }
    for (std::size_t i = 0; i < program_.inputs.size(); ++i) {
      const std::string parameter = pointers_[arena_count + i] = text("in", i);
      add_parameter("const ", program_.inputs[i], parameter);
    }
    for (std::size_t i = 0; i < program_.outputs.size(); ++i) {
      if (!script_.outputs[i]) continue;
      add_parameter("", program_.outputs[i], text("out", i));
      if (program_.bytes_of(program_.outputs[i]) == 0) continue;
      if (!script_.outputs[i]->dies || script_.outputs[i]->region) {
        fail<ValueError>(function, "cannot export a result of ", described(program_.outputs[i]));
      }
      pointers_[script_.outputs[i]->pointer] = text("out", i);
    }
    for (const auto& [pointer, constant] : script_.constants) declare_constant(pointer, constant);
    declare_arenas();
    for (const loops::Action& action : script_.actions) {
      if (const auto* launch = std::get_if<loops::Launch>(&action)) {
        std::vector<std::string> buffers;
        for (std::size_t i = 0; i < launch->binding_count; ++i) {
          const auto [pointer, bytes] = script_.bindings[launch->first_binding + i];
          const std::string& array = pointers_[pointer];
          buffers.push_back(
              bytes == 0 ? array : text('(', array, " + ", bytes, " / (long)sizeof *", array, ')'));
        }
        body_ += scalar::c_block(script_.kernels[launch->kernel], buffers);
      } else if (const auto* fill = std::get_if<loops::Fill>(&action)) {
        body_ += text("  for (long i = 0; i < ", fill->count, "; ++i) ",
                      pointers_[fill->to.pointer], '[', fill->to.offset,
                      " + i] = ", scalar::c_literal(fill->dtype, &fill->bits), ";\n");
      }
    }
    describe_codes(guards);
    return text(
        "#include <math.h>\n\n/* Written by xtape. The arrays are row-major, and no output may "
        "overlap another array.\n",
        comment_, " */\nint ", name, '(', parameters_.empty() ? "void" : parameters_, ") {\n",
        body_, "  return 0;\n}\n");
  }

 private:
  std::string described(Slot slot) const {
    return text(program_.slots[slot].dtype, program_.slots[slot].shape);
  }

  void add_parameter(const char* qualifier, Slot slot, const std::string& name) {
    parameters_ += text(parameters_.empty() ? "" : ", ", qualifier,
                        c_type(program_.slots[slot].dtype), "* ", name);
    comment_ += text("     ", name, ": ", described(slot), '\n');
    body_ += text("  (void)", name, ";\n");
  }

  // With all that lies between its elements, since kernels step through it as it is.
  void declare_constant(loops::Pointer pointer, const Tensor& constant) {
    const Region region = region_of(constant);
    std::int64_t lowest = 0, highest = 0;
    for (std::size_t axis = 0; axis < region.shape.size(); ++axis) {
      const std::int64_t reach = (region.shape[axis] - 1) * region.strides[axis];
      (reach < 0 ? lowest : highest) += reach;
    }
    std::vector<bool> is_own(highest - lowest + 1);
    for (const std::int64_t offset : loops::cell_offsets(region, 0)) is_own[offset - lowest] = true;
    body_ += text("  static const ", c_type(constant.dtype()), " table", pointer, "[] = {");
    for (std::int64_t i = lowest; i <= highest; ++i) {
      body_ += (i - lowest) % 4 == 0 ? "\n      " : " ";
      body_ += is_own[i - lowest] ? scalar::c_literal(constant.dtype(), address(constant, i)) : "0";
      body_ += ',';
    }
    body_ += "};\n";
    pointers_[pointer] = text("(table", pointer, " + ", -lowest, ')');
  }

  void declare_arenas() {
    std::int64_t bytes = 0;
    for (const std::int64_t each : script_.arena_bytes) bytes += each;
    const bool is_static = bytes > most_on_the_stack;
    if (is_static)
      comment_ += "   Its working space is static, so one thread may call it at a time.\n";
    for (loops::Pointer arena = 0; arena < arena_count; ++arena) {
      if (script_.arena_bytes[arena] == 0) continue;
      pointers_[arena] = text("work", arena);
      body_ +=
          text(is_static ? "  static " : "  ", c_type(arena_dtypes[arena]), ' ', pointers_[arena],
               '[', script_.arena_bytes[arena] / loops::element_bytes(arena_dtypes[arena]), "];\n");
    }
  }

  void describe_codes(const std::vector<const Guard*>& guards) {
    comment_ += "   It returns 0, or else its outputs are not to be used:\n";
    for (std::size_t i = 0; i < guards.size(); ++i) {
      comment_ += text("     ", i + 1, " unless ", guards[i]->describe(), '\n');
    }
    comment_ += text(
        "     ", guards.size() + 1,
        " if it factors a matrix that is nearly singular, not positive definite or not finite\n");
  }

  const Program& program_;
  const loops::Script& script_;
  std::vector<std::string> pointers_;
  std::string parameters_, comment_, body_;
};

}  // namespace

void check_c_name(const std::string& name) {
  const auto is_letter = [](char c) { return c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z'); };
  const auto is_allowed = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); };
  if (name.empty() || !is_letter(name[0]) || !std::all_of(name.begin(), name.end(), is_allowed)) {
    fail<ValueError>(function, "the name must be a C identifier, got '", name, "'");
  }
  constexpr std::string_view reserved =
      " auto break case char const continue default do double else enum extern float for goto if"
      " inline int long main register restrict return short signed sizeof static struct switch"
      " typedef union unsigned void volatile while _Bool _Complex _Imaginary INFINITY NAN acos "
      "acosh"
      " asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim"
      " floor fma fmax fmin fmod frexp hypot ilogb isfinite isinf isnan ldexp lgamma log log10 "
      "log1p"
      " log2 logb modf nan nearbyint nextafter pow remainder rint round signbit sin sinh sqrt tan"
      " tanh tgamma trunc ";
  if (reserved.find(text(' ', name, ' ')) != std::string_view::npos) {
    fail<ValueError>(function, "the name must be a C identifier that is free, but '", name,
                     "' belongs to the language or to <math.h>");
  }
}

std::string c_function(const std::string& name, const Program& program,
                       const std::vector<const Guard*>& guards, const loops::Script& script) {
  return FunctionWriter(program, script).write(name, guards);
}

}  // namespace xtape::detail
