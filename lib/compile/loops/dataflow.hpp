// A whole program in the scalar language, before it is cut into kernels.
//
// A term has a number at each point of its domain, which is a nest of loops. Its operands have the
// same domain, or none and so one number for all points. Whatever moves a number to another point
// goes through a buffer, which is written first and then read. Only what is needed is ever run, so
// making a term or a buffer commits to nothing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "compile/loops/axes.hpp"
#include "compile/scalar/builder.hpp"
#include "program/program.hpp"

namespace xtape::detail::loops {

using scalar::Opcode;

using Term = scalar::Value;
inline constexpr Term no_term = scalar::no_value;

/// The number of a list of extents, each more than 1.
using Domain = std::uint32_t;
inline constexpr Domain no_loops = 0;

using BufferId = std::uint32_t;
inline constexpr BufferId no_buffer = ~BufferId{0};

struct Buffer {
  DType dtype;
  Shape shape;
  Tensor constant = {};
  Term term = no_term;        // the one that it holds in row-major order, if any
  Term background = no_term;  // a constant that fills it before it is written
  std::uint32_t first_writer = 0, writer_count = 0;  // effects; an input or a constant has none
};

/// Where an array lies.
struct Place {
  BufferId buffer;
  Region region;
};

/// A part of a domain.
struct Box {
  scalar::Strides begin{}, end{};
};

/// What a read gives in a box: a constant, or else elements of a buffer.
struct Patch {
  Box box;
  Term constant;
  BufferId buffer;
  scalar::Index index;
};

struct Store {
  BufferId buffer;
  Domain domain;
  scalar::Index index;
  Term term;
  std::optional<scalar::Reduction> reduction;
};

struct Check {
  Term term;
  int code;
  Term served = no_term;  // if there is one, the check is needed only if that is
};

/// An eager op or, with no step, the product of two matrices and perhaps a bias to add to its rows.
struct Call {
  const Step* step;
  std::vector<Place> inputs;
  BufferId first_output;
  std::uint32_t output_count;
  bool must_run;
};

/// Whether a product of such matrices suits the tiles, and is too small for blocking or threads.
inline bool is_one_block(const Shape& a, const Shape& b) {
  return a[0] > 2 && b[1] > 2 && b[0] <= 256 && size_of(b) <= 8192;
}

struct Effect {
  Term position;  // how many terms there were before it
  std::variant<Store, Check, Call> what;
};

class Dataflow {
 public:
  Dataflow();

  Term constant(DType type, double value) { return noted(terms_.constant(type, value)); }
  Term constant_at(DType type, const void* at) { return noted(terms_.constant_at(type, at)); }
  Term absent(DType type) { return noted(terms_.absent(type)); }
  Term apply(Opcode opcode, Term a, Term b = no_term, Term c = no_term) {
    return noted(terms_.apply(opcode, a, b, c));
  }
  Term cast(Term x, DType type) { return noted(terms_.cast(x, type)); }
  Term call(const scalar::Function& function, Span<const Term> arguments) {
    return noted(terms_.call(function, arguments));
  }

  /// The elements of a region. Its axes of length 1 are no loops.
  Term read(BufferId buffer, const Region& region);
  /// The term at the points of a region, which counts in the row-major order of its domain.
  Term reindexed(Term term, const Region& region);
  /// `base`, but `term` in a box of its domain. The box's axes of length 1 are no loops of `term`.
  Term overlaid(Term base, const Shape& extents, const Box& box, Term term);
  /// Says that the term has several users, so that none may compute it again at other points.
  void share(Term term) { is_shared_[term] = true; }

  BufferId add_buffer(Buffer buffer);
  /// The buffer that holds the term. A new one gets that shape, if there is one.
  BufferId home_of(Term term, const Shape* shape = nullptr);
  BufferId existing_home_of(Term term) const {
    const auto found = homes_.find(term);
    return found != homes_.end() ? found->second : no_buffer;
  }
  /// The axes of `region` are the loops. A buffer's stores must follow one another.
  void store(BufferId buffer, const Region& region, Term term,
             std::optional<scalar::Reduction> reduction = {});
  void check(Term condition, int code, Term served = no_term);
  void add_call(Call call);

  const scalar::Builder& terms() const { return terms_; }
  bool is_constant(Term term) const { return terms_[term].opcode == Opcode::constant; }
  bool is_zero(Term term) const { return terms_.constant_of(term) == 0.0; }
  bool is_read(Term term) const { return terms_[term].opcode == Opcode::load; }
  /// Those of a read. At each point the first whose box holds it counts, and the last holds all.
  Span<const Patch> patches_of(Term read) const;
  Domain domain_of(Term term) const { return domains_[term]; }
  const Shape& extents_of(Domain domain) const { return extents_[domain]; }

  std::vector<Buffer> buffers;  // the program's inputs come first
  std::vector<Effect> effects;
  std::vector<std::optional<Place>> outputs;

 private:
  Term noted(Term term);
  Domain domain_with(const Shape& extents);
  void add_writer(BufferId buffer);
  Term read_of(DType type, const Shape& extents, Span<const Patch> patches);
  Term reindexed_read(Term read, const Region& region);
  bool is_worth_moving(Term term, int& budget) const;
  void append_patches(std::vector<Patch>& patches, Term term, const Box& box, std::size_t rank);

  scalar::Builder terms_;  // a load's offset is the number of a read
  std::vector<Domain> domains_;
  std::vector<bool> is_shared_;
  std::vector<Shape> extents_;
  std::map<std::vector<std::int64_t>, Domain> domain_numbers_;
  std::vector<Patch> patches_;
  std::vector<std::size_t> read_starts_{0};  // in `patches_`, and then their end
  std::unordered_map<std::string, Term> reads_;
  std::unordered_map<Term, BufferId> homes_;
};

/// The box that is all of a domain.
Box box_of(const Shape& extents);

/// The region's offset and strides.
scalar::Index index_of(const Region& region);

}  // namespace xtape::detail::loops
