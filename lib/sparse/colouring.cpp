#include "sparse/colouring.hpp"

#include <algorithm>
#include <numeric>

namespace xtape::detail {
namespace {

using Flags = std::vector<bool>;

// Which rows go in reverse, and the least that the two directions then need together.
struct Split {
  Flags is_reversed;
  std::int64_t sweeps;
};

// Forward needs as many sweeps as its longest row has entries, and reverse as its fullest column.
Split best_split(const CompressedRows& a) {
  const auto length = [&](std::int32_t i) { return static_cast<std::int64_t>(a.row(i).size()); };
  Int32s rows(a.height());
  std::iota(rows.begin(), rows.end(), 0);
  std::stable_sort(rows.begin(), rows.end(), [&](auto i, auto j) { return length(i) > length(j); });
  Split best{Flags(a.height()), rows.empty() ? 0 : length(rows[0])};
  std::size_t best_count = 0;
  Int32s heights(a.width);
  std::int32_t fullest = 0;
  for (std::size_t count = 1; count <= rows.size() && fullest < best.sweeps; ++count) {
    for (const std::int32_t j : a.row(rows[count - 1])) fullest = std::max(fullest, ++heights[j]);
    const std::int64_t sweeps = fullest + (count < rows.size() ? length(rows[count]) : 0);
    if (sweeps < best.sweeps) best.sweeps = sweeps, best_count = count;
  }
  for (std::size_t k = 0; k < best_count; ++k) best.is_reversed[rows[k]] = true;
  return best;
}

// Gives each of `lines` that is `wanted` the first colour that none has which meets it in a
// crossing line that `counts`. Each pass tries 64 colours, by the bits of a word.
Colouring::Direction colour_lines(const CompressedRows& lines, const Flags& wanted,
                                  const Flags& counts) {
  Colouring::Direction result{Int32s(lines.height(), -1)};
  Int32s waiting;
  for (std::int32_t i = 0; i < lines.height(); ++i) {
    const auto crossings = lines.row(i);
    if (wanted[i] &&
        std::any_of(crossings.begin(), crossings.end(), [&](auto j) { return counts[j]; })) {
      waiting.push_back(i);
    }
  }
  for (std::int32_t first = 0; !waiting.empty(); first += 64) {
    std::vector<std::uint64_t> taken(lines.width);
    std::size_t left = 0;
    for (const std::int32_t i : waiting) {
      std::uint64_t free = ~std::uint64_t{0};
      for (const auto* j = lines.row(i).begin(); free != 0 && j != lines.row(i).end(); ++j) {
        free &= ~taken[*j];
      }
      if (free == 0) {
        waiting[left++] = i;
        continue;
      }
      const int bit = __builtin_ctzll(free);
      for (const std::int32_t j : lines.row(i)) {
        if (counts[j]) taken[j] |= std::uint64_t{1} << bit;
      }
      result.colours[i] = first + bit;
      result.count = std::max(result.count, first + bit + 1);
    }
    waiting.resize(left);
  }
  return result;
}

}  // namespace

Colouring colour(const CompressedRows& pattern, bool may_go_forward) {
  const CompressedRows by_columns = transposed(pattern).rows;
  // An entry comes from a reverse sweep if both its row and its column do.
  Flags row_is_reversed(pattern.height(), true), column_is_reversed(pattern.width, true);
  Flags row_goes_forward(pattern.height(), false), column_goes_forward(pattern.width, false);
  const auto negated = [](Flags flags) {
    flags.flip();
    return flags;
  };
  if (may_go_forward) {
    Split of_rows = best_split(pattern), of_columns = best_split(by_columns);
    if (of_rows.sweeps <= of_columns.sweeps) {
      row_is_reversed = std::move(of_rows.is_reversed);
      row_goes_forward = negated(row_is_reversed);
      column_goes_forward.flip();
    } else {
      column_goes_forward = std::move(of_columns.is_reversed);
      column_is_reversed = negated(column_goes_forward);
      row_goes_forward.flip();
    }
  }
  Colouring result{colour_lines(by_columns, column_goes_forward, row_goes_forward),
                   colour_lines(pattern, row_is_reversed, column_is_reversed),
                   std::vector<std::int64_t>(pattern.count())};
  const std::int64_t first_reversed = result.forward.count * pattern.height();
  pattern.for_each([&](std::int32_t entry, std::int32_t i, std::int32_t j) {
    result.places[entry] = row_is_reversed[i] && column_is_reversed[j]
                               ? first_reversed + result.reverse.colours[i] * pattern.width + j
                               : result.forward.colours[j] * pattern.height() + i;
  });
  return result;
}

}  // namespace xtape::detail
