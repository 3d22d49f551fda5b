#include "sparse/decompress.hpp"

#include "dispatch/op.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;
using std::int64_t;

struct Decompress : Unlisted {
  static constexpr auto name = "Decompress";
  static constexpr auto calculus = Calculus::linear;
  std::shared_ptr<const ColouredPattern> coloured;

  void fields(Fields& field) { field.identity(coloured.get()); }

  Tensor forward(const Tensors& swept) const {
    const SparsePattern& pattern = *coloured->pattern;
    const int32_t forward_count = coloured->colouring.forward.count;
    Tensor out = allocate(function, swept[0].dtype(), {pattern.count()});
    visit<wide_floats>(out.dtype(), [&](auto zero) {
      using T = decltype(zero);
      Tensors kept;
      std::vector<const T*> results;
      for (const Tensor& piece : swept) {
        const T* data = data_of<T>(kept.emplace_back(packed(piece)));
        for (int64_t at = 0; at < piece.size();) {
          results.push_back(data + at);
          at += static_cast<int32_t>(results.size()) <= forward_count ? pattern.height()
                                                                      : pattern.width;
        }
      }
      const int32_t* sweeps = coloured->colouring.sweeps.data();
      const auto pick = [&, to = mutable_data<T>(out), from = results.data()](const auto& place) {
        pattern.for_each([=](int32_t at, int32_t i, int32_t j) {
          to[at] = from[sweeps[at]][place(sweeps[at], i, j)];
        });
      };
      if (coloured->colouring.reverse.count == 0)
        return pick([](auto /*sweep*/, auto i, auto /*j*/) { return i; });
      pick([=](auto sweep, auto i, auto j) { return sweep < forward_count ? i : j; });
    });
    return out;
  }

  const Tensor& places() const {
    return coloured->places.get([&] {
      const SparsePattern& pattern = *coloured->pattern;
      const int64_t forward_count = coloured->colouring.forward.count;
      Tensor list = allocate(function, int64, {pattern.count()});
      pattern.for_each([&](int32_t at, int32_t i, int32_t j) {
        const int64_t sweep = coloured->colouring.sweeps[at], reversed = sweep - forward_count;
        mutable_data<int64_t>(list)[at] =
            reversed < 0 ? sweep * pattern.height() + i
                         : forward_count * pattern.height() + reversed * pattern.width + j;
      });
      return list;
    });
  }

  void backward(Backward& step) const {
    std::vector<int64_t> sizes;
    int64_t total = 0;
    for (int i = 0; i < step.input_count(); ++i)
      total += sizes.emplace_back(step.input_shape(i)[0]);
    const Tensors pieces = split_sizes(unsorted_segment_sum(step.grad(), places(), total), sizes);
    for (int i = 0; i < step.input_count(); ++i) {
      if (step.needs(i)) step.give(i, pieces[i]);
    }
  }

  Tensor batch(Batch& rows) const { return gather(concat(rows.all_mapped(), 1), places(), 1); }
};

}  // namespace

Tensor decompress(const std::shared_ptr<const ColouredPattern>& coloured, const Tensors& swept) {
  return run(Decompress{{}, coloured}, swept);
}

}  // namespace xtape::detail
