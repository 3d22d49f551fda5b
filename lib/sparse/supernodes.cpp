#include "sparse/supernodes.hpp"

#include <algorithm>
#include <numeric>

#include "sparse/eigen_factors.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;
using std::int64_t;

Int32s inverse_of(const Int32s& order) {
  Int32s position(order.size());
  for (std::size_t k = 0; k < order.size(); ++k) position[order[k]] = static_cast<int32_t>(k);
  return position;
}

// The upper triangle by columns, in that order. A column's rows are not sorted.
Placed reordered(const CompressedRows& upper, const Int32s& order) {
  const Int32s position = inverse_of(order);
  Placed result{{upper.width, Int32s(upper.width + 1), Int32s(upper.count())},
                Int32s(upper.count())};
  Int32s& starts = result.rows.starts;
  upper.for_each([&](int32_t /*at*/, int32_t j, int32_t i) {
    ++starts[std::max(position[i], position[j]) + 1];
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Int32s next = starts;
  upper.for_each([&](int32_t at, int32_t j, int32_t i) {
    const auto [row, column] = std::minmax(position[i], position[j]);
    result.rows.columns[result.places[at] = next[column]++] = row;
  });
  return result;
}

// A row's parent is the first column after the diagonal that U has in it, or -1.
Int32s elimination_tree(const CompressedRows& upper) {
  Int32s parents(upper.width, -1), shortcuts(upper.width, -1);
  upper.for_each([&](int32_t /*at*/, int32_t j, int32_t i) {
    while (i >= 0 && i < j) {
      const int32_t next = std::exchange(shortcuts[i], j);
      if (next < 0) parents[i] = j;
      i = next;
    }
  });
  return parents;
}

// The same factor, with each subtree's rows together.
Int32s postordered(const Int32s& order, const Int32s& parents) {
  const auto n = static_cast<int32_t>(order.size());
  Int32s sizes(n, 1), ends(n), result(n);
  for (int32_t i = 0; i < n; ++i) {
    if (parents[i] >= 0) sizes[parents[i]] += sizes[i];
  }
  for (int32_t i = n - 1, end_of_roots = n; i >= 0; --i) {
    int32_t& end = parents[i] >= 0 ? ends[parents[i]] : end_of_roots;
    ends[i] = end - 1;
    result[ends[i]] = order[i];
    end -= sizes[i];
  }
  return result;
}

// Calls `f(row, column)` for each entry of U above the diagonal, column by column. A column's are
// on the paths up the tree from A's.
template <class F>
void for_each_filled(const CompressedRows& upper, const Int32s& parents, const F& f) {
  Int32s seen(upper.width, -1);
  upper.for_each([&](int32_t /*at*/, int32_t j, int32_t i) {
    for (; i < j && std::exchange(seen[i], j) != j; i = parents[i]) f(i, j);
  });
}

// A row joins its child's panel if that stores few zeros by it. A short panel is allowed more.
std::vector<Supernodes::Panel> group_rows(const Int32s& parents, const Int32s& lengths) {
  std::vector<Supernodes::Panel> panels;
  int64_t zeros = 0;
  for (int32_t i = 0; i < static_cast<int32_t>(parents.size()); ++i) {
    if (i > 0 && parents[i - 1] == i) {
      Supernodes::Panel& panel = panels.back();
      const int64_t height = panel.height, width = height + lengths[i];
      const int64_t added = height * (width - panel.width);
      if (added == 0 || (zeros + added) * (height < 16 ? 3 : 16) <= height * width) {
        zeros += added;
        panel.width = static_cast<int32_t>(width);
        ++panel.height;
        continue;
      }
    }
    panels.push_back({i, 1, lengths[i], 0, 0});
    zeros = 0;
  }
  return panels;
}

}  // namespace

Supernodes::Supernodes(const CompressedRows& upper) : order(fill_reducing_order(upper, true)) {
  order = postordered(order, elimination_tree(reordered(upper, order).rows));
  const auto [a, entries] = reordered(upper, order);
  const Int32s parents = elimination_tree(a);
  Int32s lengths(a.width, 1), panel_of(a.width);
  for_each_filled(a, parents, [&](int32_t i, int32_t /*j*/) { ++lengths[i]; });
  panels = group_rows(parents, lengths);

  std::vector<int64_t> ends;  // of each panel's columns so far
  for (Panel& panel : panels) {
    panel.columns = static_cast<int64_t>(columns.size());
    panel.values = std::exchange(size, size + int64_t{panel.height} * panel.width);
    std::fill_n(&panel_of[panel.first], panel.height, ends.size());
    columns.resize(columns.size() + panel.width);
    std::iota(&columns[panel.columns], &columns[panel.columns] + panel.height, panel.first);
    ends.push_back(panel.columns + panel.height);
  }
  // The same walk up the tree, by panels. Column j is the last so far of each that it has reached.
  std::vector<int64_t> found(a.count());
  a.for_each([&](int32_t at, int32_t j, int32_t i) {
    for (int32_t s = panel_of[i]; s != panel_of[j] && columns[ends[s] - 1] != j;) {
      columns[ends[s]++] = j;
      s = panel_of[parents[panels[s].first + panels[s].height - 1]];
    }
    const Panel& panel = panels[panel_of[i]];
    const int64_t column =
        panel_of[i] == panel_of[j] ? j - panel.first : ends[panel_of[i]] - 1 - panel.columns;
    found[at] = panel.values + int64_t{i - panel.first} * panel.width + column;
  });
  places.reserve(entries.size());
  for (const int32_t at : entries) places.push_back(found[at]);

  for (int32_t s = 0; s < static_cast<int32_t>(panels.size()); ++s) {
    const int32_t* numbers = &columns[panels[s].columns];
    for (int32_t begin = panels[s].height, end = begin; begin < panels[s].width; begin = end) {
      while (end < panels[s].width && panel_of[numbers[end]] == panel_of[numbers[begin]]) ++end;
      overlaps.push_back({panel_of[numbers[begin]], s, begin, end});
    }
  }
  std::stable_sort(overlaps.begin(), overlaps.end(),
                   [](const Overlap& x, const Overlap& y) { return x.target < y.target; });
}

}  // namespace xtape::detail
