#include "sparse/compressed.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

// Where each key's items start, once they are sorted by key.
Int32s starts_of(const Int32s& keys, std::int64_t key_count) {
  Int32s starts(key_count + 1);
  for (const std::int32_t key : keys) ++starts[key + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

}  // namespace

void CompressedRows::end_row(const char* function) {
  if (count() > most_sparse) {
    fail<ShapeError>(function, "a sparse matrix stores at most ", most_sparse, " entries");
  }
  starts.push_back(static_cast<std::int32_t>(count()));
}

Placed compress(std::int64_t height, std::int64_t width, const Int32s& rows,
                const Int32s& columns) {
  Placed result{{width, starts_of(rows, height)}, Int32s(rows.size())};
  Int32s& starts = result.rows.starts;
  // A column in the high half, and the entry's position in the low.
  std::vector<std::uint64_t> sorted(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    sorted[starts[rows[i]]++] = static_cast<std::uint64_t>(columns[i]) << 32 | i;
  }
  Int32s& kept = result.rows.columns;
  kept.reserve(rows.size());
  auto next = sorted.begin();
  for (std::int64_t i = 0; i < height; ++i) {
    const auto end = sorted.begin() + starts[i];
    starts[i] = static_cast<std::int32_t>(kept.size());
    // A long row is often a few sorted runs, at which std::sort is slowest.
    end - next > 64 ? std::stable_sort(next, end) : std::sort(next, end);
    for (std::int32_t last = -1; next != end; ++next) {
      const auto column = static_cast<std::int32_t>(*next >> 32);
      if (column != last) kept.push_back(last = column);
      result.places[static_cast<std::uint32_t>(*next)] = static_cast<std::int32_t>(kept.size()) - 1;
    }
  }
  starts[height] = static_cast<std::int32_t>(kept.size());
  kept.shrink_to_fit();
  return result;
}

Placed transposed(const CompressedRows& a) {
  Placed result{{a.height(), starts_of(a.columns, a.width), Int32s(a.count())}, Int32s(a.count())};
  Int32s next = result.rows.starts;
  a.for_each([&](std::int32_t entry, std::int32_t row, std::int32_t column) {
    result.rows.columns[result.places[entry] = next[column]++] = row;
  });
  return result;
}

CompressedRows sum_of(const char* function, const CompressedRows& a, const CompressedRows& b) {
  CompressedRows sum{a.width};
  sum.columns.reserve(std::max(a.count(), b.count()));
  for (std::int64_t i = 0; i < a.height(); ++i) {
    std::set_union(a.row(i).begin(), a.row(i).end(), b.row(i).begin(), b.row(i).end(),
                   std::back_inserter(sum.columns));
    sum.end_row(function);
  }
  return sum;
}

Int32s places_in(const CompressedRows& whole, const CompressedRows& part) {
  Int32s places(part.count());
  std::int32_t at = 0;
  part.for_each([&](std::int32_t entry, std::int32_t row, std::int32_t column) {
    at = std::max(at, whole.starts[row]);
    while (whole.columns[at] != column) ++at;
    places[entry] = at;
  });
  return places;
}

CompressedRows product_of(const char* function, const CompressedRows& a, const CompressedRows& b) {
  CompressedRows result{b.width};
  Int32s last_row(b.width, -1), found;
  for (std::int32_t i = 0; i < a.height(); ++i) {
    const Span<const std::int32_t> row = a.row(i);
    // Rows come in runs where the unknowns come in blocks.
    if (i == 0 || !std::equal(row.begin(), row.end(), a.row(i - 1).begin(), a.row(i - 1).end())) {
      found.clear();
      for (const std::int32_t k : row) {
        for (const std::int32_t j : b.row(k)) {
          if (std::exchange(last_row[j], i) != i) found.push_back(j);
        }
      }
      std::sort(found.begin(), found.end());
    }
    result.columns.insert(result.columns.end(), found.begin(), found.end());
    result.end_row(function);
  }
  return result;
}

}  // namespace xtape::detail
