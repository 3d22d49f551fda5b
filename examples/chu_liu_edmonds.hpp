// The best spanning tree of a directed graph, by the Chu-Liu-Edmonds algorithm.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace examples {

/// Compared left to right, so that a constraint can outrank every score with no loss of digits.
using Weight = std::array<double, 3>;
using Weights = std::vector<std::vector<Weight>>;  // [target][source]

inline Weight minus(const Weight& a, const Weight& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}

/// The nodes of one cycle among the chosen arcs, or none.
inline std::vector<std::size_t> find_cycle(const std::vector<std::size_t>& sources) {
  for (std::size_t start = 1; start < sources.size(); ++start) {
    std::vector<std::size_t> path = {start};
    while (path.size() <= sources.size() && sources[path.back()] != 0) {
      if (sources[path.back()] == start) return path;
      path.push_back(sources[path.back()]);
    }
  }
  return {};
}

/// The source of each node in the heaviest tree that hangs from node 0, in a complete graph.
inline std::vector<std::size_t> heaviest_tree(const Weights& weights) {
  const std::size_t count = weights.size();
  std::vector<std::size_t> sources(count);
  for (std::size_t t = 1; t < count; ++t) {
    for (std::size_t s = 1; s < count; ++s) {
      if (s != t && weights[t][s] > weights[t][sources[t]]) sources[t] = s;
    }
  }
  const std::vector<std::size_t> cycle = find_cycle(sources);
  if (cycle.empty()) return sources;

  // The cycle becomes one node, the last. An arc into it is worth what it adds over the arc that
  // it would replace.
  const std::size_t merged = count - cycle.size();
  std::vector<std::size_t> renamed(count, merged);
  for (std::size_t node = 0, next = 0; node < count; ++node) {
    if (std::count(cycle.begin(), cycle.end(), node) == 0) renamed[node] = next++;
  }
  struct Arc {
    std::size_t target = 0, source = 0;
  };
  Weights smaller(merged + 1, std::vector<Weight>(merged + 1));
  std::vector<std::vector<Arc>> origins(merged + 1, std::vector<Arc>(merged + 1));
  for (std::size_t t = 1; t < count; ++t) {
    for (std::size_t s = 0; s < count; ++s) {
      if (renamed[t] == renamed[s]) continue;
      const Weight weight =
          renamed[t] == merged ? minus(weights[t][s], weights[t][sources[t]]) : weights[t][s];
      Arc& origin = origins[renamed[t]][renamed[s]];
      if (origin.target == 0 || weight > smaller[renamed[t]][renamed[s]]) {
        smaller[renamed[t]][renamed[s]] = weight;
        origin = {t, s};
      }
    }
  }
  const std::vector<std::size_t> chosen = heaviest_tree(smaller);
  for (std::size_t t = 1; t <= merged; ++t) {
    const Arc& arc = origins[t][chosen[t]];
    sources[arc.target] = arc.source;
  }
  return sources;
}

}  // namespace examples
