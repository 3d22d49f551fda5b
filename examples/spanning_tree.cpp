// A structured-prediction op with a gradient of its own, and a tiny parser trained through it.
//
// MaximumSpanningTree(num_nodes: int32 [B], scores: [B, M, M]; forest: bool)
//     -> max_scores [B], argmax_sources: int32 [B, M]
// scores[b, t, s] scores the arc from s to t, and the diagonal scores t as a root. A root is its
// own source, and nodes past num_nodes[b] have source -1. A score of -infinity forbids an arc.
#include <cmath>
#include <iostream>
#include <limits>
#include <xtape/xtape.hpp>

#include "chu_liu_edmonds.hpp"

using namespace xtape;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// `scores` has rows of `width`. Node 0 of the solver's graph stands above all roots.
std::vector<int> best_sources(const double* scores, int width, int nodes, bool forest) {
  examples::Weights weights(nodes + 1, std::vector<examples::Weight>(nodes + 1));
  for (int t = 0; t < nodes; ++t) {
    for (int s = 0; s < nodes; ++s) {
      const double score = scores[t * width + s];
      if (!(score < infinity)) throw ValueError("MaximumSpanningTree: a score is NaN or +infinity");
      const double roots = s == t && !forest ? 1 : 0, forbidden = score == -infinity ? 1 : 0;
      weights[t + 1][s == t ? 0 : s + 1] = {-roots, -forbidden, forbidden > 0 ? 0 : score};
    }
  }
  const std::vector<std::size_t> tree = examples::heaviest_tree(weights);
  std::vector<int> sources(width, -1);
  for (int t = 0; t < nodes; ++t)
    sources[t] = tree[t + 1] == 0 ? t : static_cast<int>(tree[t + 1]) - 1;
  return sources;
}

Tensors maximum_spanning_tree(const Tensors& inputs, const Attrs& attrs) {
  const Tensor &num_nodes = inputs.at(0), &scores = inputs.at(1);
  if (num_nodes.dtype() != int32) throw TypeError("MaximumSpanningTree: num_nodes must be int32");
  if (num_nodes.rank() != 1 ||
      scores.shape() != Shape{num_nodes.size(), scores.dim(-1), scores.dim(-1)}) {
    throw ShapeError("MaximumSpanningTree: expected num_nodes [B] and scores [B, M, M]");
  }
  const bool forest = attrs.count("forest") != 0 && std::get<bool>(attrs.at("forest"));
  const auto width = static_cast<int>(scores.dim(1));
  const std::vector<double> values = scores.to_vector<double>();
  std::vector<double> totals;
  std::vector<int> all_sources;
  for (const int nodes : num_nodes.to_vector<int>()) {
    if (nodes < 0 || nodes > width)
      throw ValueError("MaximumSpanningTree: num_nodes must be 0 to M");
    const double* matrix = values.data() + totals.size() * width * width;
    const std::vector<int> sources = best_sources(matrix, width, nodes, forest);
    double& total = totals.emplace_back();
    for (int t = 0; t < nodes; ++t) total += matrix[t * width + sources[t]];
    all_sources.insert(all_sources.end(), sources.begin(), sources.end());
  }
  return {constant(totals, scores.dtype()), constant(all_sources, int32, {totals.size(), width})};
}

// The best score is the sum of the chosen arcs, so each of them gets its gradient.
Tensors spanning_tree_gradient(const Operation& op, const Tensors& grads) {
  const Tensor& scores = op.input(1);
  const Tensor chosen = one_hot(op.output(1), scores.dim(2), {1, 0, -1, scores.dtype()});
  return {Tensor(), chosen * grads[0](all, newaxis, newaxis)};
}

// Tries every way to give each node a source.
double brute_force(const std::vector<double>& scores, int width, int nodes, bool forest) {
  double best = -infinity;
  for (int code = 0; code < std::lround(std::pow(nodes, nodes)); ++code) {
    std::vector<int> sources;
    for (int t = 0, rest = code; t < nodes; ++t, rest /= nodes) sources.push_back(rest % nodes);
    double total = 0;
    int roots = 0;
    for (int t = 0; t < nodes; ++t) {
      int top = t;
      for (int step = 0; step < nodes; ++step) top = sources[top];
      total += sources[top] == top ? scores[t * width + sources[t]] : -infinity;
      roots += sources[t] == t ? 1 : 0;
    }
    if (forest || roots == 1) best = std::max(best, total);
  }
  return best;
}

bool matches_brute_force(bool forest) {
  const Tensor num_nodes = cast(random::integers({60}, 1, 6), int32);
  const Tensor scores = random::normal({60, 6, 6}, float64);
  const MultiFunction solve = [&](const Tensors& inputs) {
    return call("MaximumSpanningTree", inputs, {{"forest", forest}});
  };
  check_gradients(solve, {num_nodes, scores});
  std::vector<double> expected(60);
  for (int b = 0; b < 60; ++b) {
    expected[b] = brute_force(scores[b].to_vector<double>(), 6, num_nodes[b].item<int>(), forest);
  }
  return allclose(solve({num_nodes, scores})[0], constant(expected));
}

// A toy language: each word depends on the next greater word in its sentence, and the greatest is
// the root.
constexpr int vocabulary = 10, length = 5;
struct Sentences {
  Tensor words, heads;
};

Sentences make_sentences(int count) {
  const Tensor shuffled = cast(argsort(random::uniform({count, vocabulary})), int32);
  const Tensor words = shuffled(all, Slice{0, length});
  const Tensor rise = words(all, newaxis, all) - words(all, all, newaxis);
  const Tensor distance = where(rise > 0, rise, where(rise == 0, vocabulary, 2 * vocabulary));
  return {words, cast(argmin(distance, 2), int32)};
}

// Trains with the structured hinge loss, and returns the share of test words that get their head.
double train_parser() {
  Variable affinity(zeros({vocabulary, vocabulary}));
  const auto score = [&](const Tensor& words) {
    return gather(gather(affinity, words), words, 2, 1);
  };
  const auto parse = [](const Tensor& scores) {
    return call("MaximumSpanningTree", {fill({scores.dim(0)}, length), scores},
                {{"forest", false}});
  };
  optim::Adam optimizer({affinity}, {0.1});
  for (int step = 0; step < 150; ++step) {
    const Sentences batch = make_sentences(16);
    const Tensor gold = one_hot(batch.heads, length);
    GradientTape tape;
    const Tensor scores = score(batch.words);
    const Tensor loss = parse(scores + (1 - gold))[0] - reduce_sum(scores * gold, {1, 2});
    optimizer.apply({tape.gradient(reduce_mean(loss), affinity)});
  }
  const Sentences test = make_sentences(200);
  return reduce_mean(cast(parse(score(test.words))[1] == test.heads, float64)).item<double>();
}

}  // namespace

int main() {
  register_op("MaximumSpanningTree", maximum_spanning_tree);
  register_gradient("MaximumSpanningTree", spanning_tree_gradient);
  random::set_seed(1);

  const bool exact = matches_brute_force(false) && matches_brute_force(true);
  std::cout << "trees and forests " << (exact ? "match" : "differ from") << " brute force\n";
  const double accuracy = train_parser();
  std::cout << "the parser attaches " << 100 * accuracy << "% of words correctly\n";
  return exact && accuracy > 0.98 ? 0 : 1;
}
