#include "sparse/colouring.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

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

// Below, two of `lines` need different colours if they meet in a crossing line that `counts`.

// Gives each that is `waiting`, in order, the first colour that it may have. Each pass tries 64
// colours, by the bits of a word.
Colouring::Direction colour_in_order(const CompressedRows& lines, Int32s waiting,
                                     const Flags& counts) {
  Colouring::Direction result{Int32s(lines.height(), -1)};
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

// The same, but next is always a line that has the fewest colours left (Brelaz, 1979), which finds
// the regular colouring of a stencil. It gives nothing unless it needs fewer than `to_beat`.
std::optional<Colouring::Direction> colour_by_need(const CompressedRows& lines,
                                                   const CompressedRows& crossings,
                                                   const Int32s& waiting, const Flags& counts,
                                                   std::int32_t to_beat) {
  Colouring::Direction result{Int32s(lines.height(), -1)};
  // The colours that each line cannot have: all, if it needs none any more.
  constexpr std::uint32_t all = ~std::uint32_t{0};
  std::vector<std::uint32_t> barred(lines.height(), all);
  Int32s barred_count(lines.height());
  for (const std::int32_t i : waiting) barred[i] = 0;
  std::vector<std::deque<std::int32_t>> queues(
      to_beat);  // by that count, which may since have risen
  queues[0].assign(waiting.begin(), waiting.end());
  for (std::int32_t most = 0; most >= 0;) {
    if (queues[most].empty()) {
      --most;
      continue;
    }
    const std::int32_t i = queues[most].front();
    queues[most].pop_front();
    if (barred[i] == all) continue;
    const int colour = result.colours[i] = __builtin_ctz(~std::exchange(barred[i], all));
    result.count = std::max(result.count, colour + 1);
    if (result.count == to_beat) return std::nullopt;
    for (const std::int32_t j : lines.row(i)) {
      if (!counts[j]) continue;
      for (const std::int32_t other : crossings.row(j)) {
        if ((barred[other] >> colour & 1) != 0) continue;
        barred[other] |= 1U << colour;
        queues[++barred_count[other]].push_back(other);
        most = std::max(most, barred_count[other]);
      }
    }
  }
  return result;
}

Colouring::Direction colour_lines(const CompressedRows& lines, const CompressedRows& crossings,
                                  const Flags& wanted, const Flags& counts) {
  Int32s waiting, meeting(lines.width);
  std::int32_t least = 0;
  for (std::int32_t i = 0; i < lines.height(); ++i) {
    if (!wanted[i]) continue;
    for (const std::int32_t j : lines.row(i)) {
      if (!counts[j]) continue;
      least = std::max(least, ++meeting[j]);
      if (waiting.empty() || waiting.back() != i) waiting.push_back(i);
    }
  }
  Colouring::Direction found = colour_in_order(lines, waiting, counts);
  // The second way takes time in proportion to the colours.
  constexpr std::int32_t most_by_need = 32;
  if (found.count == least || least >= most_by_need) return found;
  return colour_by_need(lines, crossings, waiting, counts, std::min(found.count, most_by_need))
      .value_or(std::move(found));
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
  Colouring result{colour_lines(by_columns, pattern, column_goes_forward, row_goes_forward),
                   colour_lines(pattern, by_columns, row_is_reversed, column_is_reversed),
                   Int32s(pattern.count())};
  pattern.for_each([&](std::int32_t entry, std::int32_t i, std::int32_t j) {
    result.sweeps[entry] = row_is_reversed[i] && column_is_reversed[j]
                               ? result.forward.count + result.reverse.colours[i]
                               : result.forward.colours[j];
  });
  return result;
}

}  // namespace xtape::detail
