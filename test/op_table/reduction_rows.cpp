// Rows for reductions, scans and ordering.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "op_table/op_case.hpp"

namespace xtape::testing {
namespace {

using Numbers = std::vector<Number>;
using Summary = std::function<Number(const Numbers&)>;

// Summarizes the elements that differ only along `axes`.
Reference reducing(const Position& axes, bool keepdims, const Summary& summarize) {
  return [=](const Arrays& inputs, DType dtype) -> Arrays {
    const auto without_axes = [&](const Position& position, std::int64_t filler) {
      Position rest;
      for (std::size_t axis = 0; axis < position.size(); ++axis) {
        const bool goes = std::count(axes.begin(), axes.end(), static_cast<int>(axis)) > 0;
        if (!goes || keepdims) rest.push_back(goes ? filler : position[axis]);
      }
      return rest;
    };
    std::map<Position, Numbers> groups;
    for_each_position(inputs[0].shape, [&](const Position& position) {
      groups[without_axes(position, 0)].push_back(inputs[0].at(position));
    });
    return {Array(without_axes(inputs[0].shape, 1), [&](const Position& position) {
      const Number result = summarize(groups[position]);
      return dtype <= int64 ? std::trunc(result.real()) : result;
    })};
  };
}

// Replaces each line along `axis` by `transform(line)`, which has `length` elements.
Array along(const Array& x, std::size_t axis, std::int64_t length,
            const std::function<Numbers(Numbers)>& transform) {
  Position shape = x.shape;
  shape[axis] = length;
  return Array(shape, [&](const Position& position) {
    Numbers line;
    Position at = position;
    for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) line.push_back(x.at(at));
    return transform(line)[position[axis]];
  });
}

bool is_less(Number a, Number b) { return a.real() < b.real(); }

Number sum(const Numbers& x) { return std::accumulate(x.begin(), x.end(), Number{}); }
Number mean(const Numbers& x) { return sum(x) / static_cast<double>(x.size()); }
Number greatest(const Numbers& x) { return *std::max_element(x.begin(), x.end(), is_less); }
Number least(const Numbers& x) { return *std::min_element(x.begin(), x.end(), is_less); }

Number product(const Numbers& x) {
  return std::accumulate(x.begin(), x.end(), Number{1}, std::multiplies<>());
}

double squares_around(const Numbers& x, Number center) {
  double total = 0;
  for (const Number value : x) total += std::norm(value - center);
  return total;
}

Number variance(const Numbers& x) {
  return squares_around(x, mean(x)) / static_cast<double>(x.size());
}

Number log_sum_exp(const Numbers& x) {
  Number total;
  for (const Number value : x) total += std::exp(value);
  return std::log(total);
}

Numbers stable_order(const Numbers& x, bool descending) {
  Numbers order(x.size());
  std::iota(order.begin(), order.end(), 0.0);
  std::stable_sort(order.begin(), order.end(), [&](Number i, Number j) {
    const Number a = x[static_cast<std::size_t>(i.real())];
    const Number b = x[static_cast<std::size_t>(j.real())];
    return descending ? is_less(b, a) : is_less(a, b);
  });
  return order;
}

Array ordered(const Array& x, std::size_t axis, std::int64_t count, bool descending,
              bool positions) {
  return along(x, axis, count, [&](const Numbers& line) {
    Numbers order = stable_order(line, descending);
    for (Number& at : order) at = positions ? at : line[static_cast<std::size_t>(at.real())];
    return order;
  });
}

void add_reduction(std::vector<OpCase>& cases, const char* op, const char* numpy,
                   const char* pytorch, const Summary& summarize, double low = -2,
                   double high = 2) {
  const auto add = [&](const Position& shape, const Position& axes, bool keepdims) {
    cases.push_back({op,
                     numpy,
                     pytorch,
                     {{shape, low, high}},
                     {{"reduction_indices", axes}, {"keep_dims", keepdims}},
                     reducing(axes, keepdims, summarize)});
  };
  add({3, 11}, {1}, false);
  add({9, 3}, {0}, true);
  add({2, 3, 4}, {0, 2}, false);
  add({2, 3}, {0, 1}, false);
}

void add_scan(std::vector<OpCase>& cases, const char* op, const char* function,
              const Summary& summarize) {
  for (const std::int64_t variant : {0, 1, 2, 3}) {
    const bool exclusive = variant % 2 == 1, reverse = variant >= 2;
    const std::int64_t axis = exclusive != reverse ? 0 : 1;
    const auto scanned = [=](Numbers line) {
      if (reverse) std::reverse(line.begin(), line.end());
      Numbers results;
      for (auto at = line.begin(); at != line.end(); ++at) {
        results.push_back(summarize({line.begin(), exclusive ? at : at + 1}));
      }
      if (reverse) std::reverse(results.begin(), results.end());
      return results;
    };
    cases.push_back(
        {op,
         function,
         function,
         {{{4, 4}}},
         {{"axis", axis}, {"exclusive", exclusive}, {"reverse", reverse}},
         [=](const Arrays& in, DType) -> Arrays { return {along(in[0], axis, 4, scanned)}; }});
  }
}

void add_ordering(std::vector<OpCase>& cases) {
  for (const std::int64_t axis : {0, 1}) {
    const std::vector<Input> input = {{{5, 5}, -9, 9}};
    for (const bool positions : {false, true}) {
      const char* function = positions ? "argsort" : "sort";
      cases.push_back({positions ? "ArgSort" : "Sort",
                       function,
                       function,
                       input,
                       {{"axis", axis}},
                       [=](const Arrays& in, DType) -> Arrays {
                         return {ordered(in[0], axis, 5, false, positions)};
                       }});
    }
    for (const bool is_max : {true, false}) {
      const char* function = is_max ? "argmax" : "argmin";
      cases.push_back(
          {is_max ? "ArgMax" : "ArgMin",
           function,
           function,
           input,
           {{"dimension", axis}},
           reducing({axis}, false, [=](const Numbers& x) { return stable_order(x, is_max)[0]; })});
    }
  }
  cases.push_back({"TopKV2",
                   "",
                   "topk",
                   {{{2, 7}, -9, 9}},
                   {{"k", std::int64_t{3}}},
                   [](const Arrays& in, DType) -> Arrays {
                     return {ordered(in[0], 1, 3, true, false), ordered(in[0], 1, 3, true, true)};
                   }});
  for (const bool right : {false, true}) {
    const auto points = [=](const Arrays& in, DType) -> Arrays {
      return {Array(in[1].shape, [&](const Position& position) {
        const Number value = in[1].at(position);
        return static_cast<double>(
            std::count_if(in[0].values.begin(), in[0].values.end(), [&](Number element) {
              return right ? !is_less(value, element) : is_less(element, value);
            }));
      })};
    };
    cases.push_back({right ? "UpperBound" : "LowerBound",
                     "searchsorted",
                     "searchsorted",
                     {{{6}, 0, 0, none, {0, 1, 1, 3, 4, 4}}, {{2, 5}, 0, 5}},
                     {},
                     points});
  }
}

std::vector<OpCase> all_cases() {
  std::vector<OpCase> cases;
  add_reduction(cases, "Sum", "sum", "sum", sum);
  add_reduction(cases, "Mean", "mean", "mean", mean, -9, 9);
  add_reduction(cases, "Prod", "prod", "prod", product);
  add_reduction(cases, "Max", "max", "amax", greatest, -9, 9);
  add_reduction(cases, "Min", "min", "amin", least, -9, 9);
  add_reduction(cases, "Any", "any", "any", greatest, 0, 0.6);
  add_reduction(cases, "All", "all", "all", least, 0.4, 1);
  add_reduction(cases, "ReduceLogSumExp", "logaddexp.reduce", "logsumexp", log_sum_exp);
  add_reduction(cases, "ReduceVariance", "var", "var", variance);
  add_reduction(cases, "ReduceStd", "std", "std",
                [](const Numbers& x) { return std::sqrt(variance(x)); });
  add_reduction(cases, "EuclideanNorm", "linalg.norm", "linalg.vector_norm",
                [](const Numbers& x) { return std::sqrt(squares_around(x, 0)); });
  add_scan(cases, "Cumsum", "cumsum", sum);
  add_scan(cases, "Cumprod", "cumprod", product);
  add_ordering(cases);
  return cases;
}

const Rows rows(all_cases());

}  // namespace
}  // namespace xtape::testing
