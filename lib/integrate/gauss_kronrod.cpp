#include "integrate/gauss_kronrod.hpp"

#include <cmath>

#include "core/check.hpp"

namespace xtape::detail::quadrature {
namespace {

constexpr auto function = "quad";

// Half of the 21-point Kronrod rule on (-1, 1), with the 10-point Gauss rule inside it.
struct Abscissa {
  double place, kronrod, gauss;
};
constexpr Abscissa half_rule[] = {
    {0.995657163025808081, 0.011694638867371874, 0},
    {0.973906528517171720, 0.032558162307964727, 0.066671344308688138},
    {0.930157491355708226, 0.054755896574351996, 0},
    {0.865063366688984511, 0.075039674810919953, 0.149451349150580593},
    {0.780817726586416897, 0.093125454583697606, 0},
    {0.679409568299024406, 0.109387158802297642, 0.219086362515982044},
    {0.562757134668604683, 0.123491976262065851, 0},
    {0.433395394129247191, 0.134709217311473326, 0.269266719309996355},
    {0.294392862701460198, 0.142775938577060081, 0},
    {0.148874338981631211, 0.147739104901338491, 0.295524224714752870},
    {0, 0.149445554002916906, 0}};

Abscissa abscissa(std::int64_t i) {
  const Abscissa mirrored = half_rule[std::min(i, points_a_panel - 1 - i)];
  const double place = 2 * i < points_a_panel ? -mirrored.place : mirrored.place;
  return {(1 + place) / 2, mirrored.kronrod / 2, mirrored.gauss / 2};
}

// A part of the range, as x = anchor + reach * u^2, or u^-2 in a tail, for u in (0, 1). So each
// bound is at a u of 0, where doubles are dense, and the square smooths a root or a logarithm
// there.
struct Piece {
  double anchor, reach;
  bool is_tail;
};

std::vector<Piece> pieces_of(double low, double high) {
  if (std::isfinite(low) && std::isfinite(high)) {
    const double half = high / 2 - low / 2;
    return {{low, half, false}, {high, -half, false}};
  }
  const double anchor = std::isfinite(low) ? low : std::isfinite(high) ? high : 0;
  std::vector<Piece> pieces;
  for (const double bound : {low, high}) {
    if (std::isfinite(bound)) continue;
    const double reach = std::copysign(std::max(1.0, std::abs(anchor)), bound);
    pieces.insert(pieces.end(), {{anchor, reach, false}, {anchor, reach, true}});
  }
  return pieces;
}

struct Panel {
  Piece piece;
  double from, to;  // in u
  Rule rule = {};
  Doubles values = {}, errors = {};
  bool touches_bound = false;  // some point was too near one to be told from it

  bool is_finite() const { return all_finite(values) && all_finite(errors); }
};

class Refinement {
 public:
  Refinement(WeightedSums sums, const Settings& settings, double sign)
      : sums_(sums), settings_(settings), sign_(sign) {}

  Integrals run(const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) add(piece, 0, 1);
    while (refine()) {
    }
    Integrals result{Doubles(panels_[0].values.size()), {}};
    for (const Panel& panel : panels_) {
      for (std::size_t k = 0; k < panel.values.size(); ++k) result.values[k] += panel.values[k];
      Rule& rule = result.rule;
      rule.points.insert(rule.points.end(), panel.rule.points.begin(), panel.rule.points.end());
      rule.weights.insert(rule.weights.end(), panel.rule.weights.begin(), panel.rule.weights.end());
    }
    return result;
  }

 private:
  double next_after(double x, double direction) const {
    const double towards = std::copysign(HUGE_VAL, direction);
    return settings_.dtype == float32
               ? std::nextafter(static_cast<float>(x), static_cast<float>(towards))
               : std::nextafter(x, towards);
  }

  Panel measured(Panel panel) const {
    const Piece& piece = panel.piece;
    const double width = panel.to - panel.from, nearest = next_after(piece.anchor, piece.reach);
    Doubles differences;
    for (std::int64_t i = 0; i < points_a_panel; ++i) {
      const Abscissa node = abscissa(i);
      const double u = panel.from + width * node.place;
      const double offset = piece.reach * (piece.is_tail ? 1 / (u * u) : u * u);
      const bool touches = std::abs(offset) < std::abs(nearest - piece.anchor);
      panel.touches_bound = panel.touches_bound || touches;
      panel.rule.points.push_back(touches ? nearest : piece.anchor + offset);
      const double stretch = sign_ * 2 * std::abs(offset) * (width / u);
      panel.rule.weights.push_back(stretch * node.kronrod);
      differences.push_back(stretch * (node.kronrod - node.gauss));
    }
    panel.values = sums_(panel.rule.points, panel.rule.weights);
    panel.errors = sums_(panel.rule.points, differences);
    return panel;
  }

  void add(const Piece& piece, double from, double to) {
    Panel panel = measured({piece, from, to});
    if (panel.is_finite()) return panels_.push_back(std::move(panel));
    if (piece.is_tail && from == 0 && add_until_overflow(panel)) return;
    const auto [least, most] = std::minmax(panel.rule.points.front(), panel.rule.points.back());
    fail<ValueError>(function, "the integrand gives a NaN or an infinity between ", least, " and ",
                     most, ", or the integral diverges there");
  }

  // Far out, a formula such as exp(x) * exp(-x * x) overflows where its value is long past
  // mattering. This goes out in steps, and leaves `tail` as the first that is not finite. True if
  // it is so.
  bool add_until_overflow(Panel& tail) {
    bool has_died = false;
    for (double to = tail.to; has_room(); to = panels_.back().from) {
      tail = measured({tail.piece, 0.8 * to, to});
      if (!tail.is_finite()) return has_died;
      has_died = true;
      for (std::size_t k = 0; k < tail.values.size(); ++k) {
        has_died = has_died && std::abs(tail.values[k]) <= allowed_error(k);
      }
      panels_.push_back(tail);
    }
    return false;
  }

  double allowed_error(std::size_t k) const {
    double size = 0;
    for (const Panel& panel : panels_) size += std::abs(panel.values[k]);
    return std::max(settings_.rtol * size, settings_.atol);
  }

  bool is_all_zero() const {
    return std::all_of(panels_.begin(), panels_.end(), [](const Panel& panel) {
      return std::all_of(panel.values.begin(), panel.values.end(), [](double x) { return x == 0; });
    });
  }

  // Halves each panel that has more than its share of an error that is too large. False if none is.
  bool refine() {
    const std::size_t count = panels_[0].values.size();
    Doubles shares(count, HUGE_VAL);
    double worst = 0;
    for (std::size_t k = 0; k < count; ++k) {
      double error = 0;
      for (const Panel& panel : panels_) error += std::abs(panel.errors[k]);
      if (error <= allowed_error(k)) continue;
      shares[k] = error / static_cast<double>(2 * panels_.size());
      worst = std::max(worst, error);
    }
    // Points that all give 0 may have missed a narrow peak.
    const bool is_searching =
        worst == 0 && settings_.last_resort == 0 && panels_.size() < 64 && is_all_zero();
    if (worst == 0 && !is_searching) return false;
    bool has_halved = false;
    for (std::size_t i = panels_.size(); i-- > 0;) {
      bool is_coarse = is_searching && can_halve(panels_[i]);
      for (std::size_t k = 0; k < count; ++k)
        is_coarse = is_coarse || std::abs(panels_[i].errors[k]) >= shares[k];
      if (!is_coarse) continue;
      if (!can_halve(panels_[i])) {
        if (worst <= settings_.last_resort) return false;
        give_up(panels_[i], worst);
      }
      std::swap(panels_[i], panels_.back());
      const Panel whole = std::move(panels_.back());
      panels_.pop_back();
      const double middle = (whole.from + whole.to) / 2;
      add(whole.piece, middle, whole.to);
      add(whole.piece, whole.from, middle);
      has_halved = true;
    }
    return has_halved;
  }

  bool has_room() const {
    return static_cast<std::int64_t>(panels_.size()) < settings_.max_intervals;
  }

  bool can_halve(const Panel& panel) const {
    return has_room() && !panel.touches_bound &&
           panel.to - panel.from > 4 * epsilon_of(settings_.dtype) * panel.to;
  }

  [[noreturn]] void give_up(const Panel& panel, double error) const {
    fail<ValueError>(function, "did not converge: the error is still ", error,
                     has_room() ? " where no interval is short enough" : " after max_intervals",
                     ", near ", panel.rule.points[points_a_panel / 2],
                     "; the integral may diverge, oscillate or be singular there");
  }

  WeightedSums sums_;
  const Settings& settings_;
  double sign_;
  std::vector<Panel> panels_;
};

}  // namespace

Integrals integrate_adaptively(WeightedSums sums, double low, double high,
                               const Settings& settings) {
  if (std::isnan(low) || std::isnan(high)) {
    fail<ValueError>(function, "expected bounds that are not NaN, got ", low, " and ", high);
  }
  if (low == high) return {};
  return Refinement(sums, settings, low < high ? 1 : -1).run(pieces_of(low, high));
}

Rule unit_rule() {
  Rule rule;
  for (std::int64_t i = 0; i < points_a_panel; ++i) {
    rule.points.push_back(abscissa(i).place);
    rule.weights.push_back(abscissa(i).kronrod);
  }
  return rule;
}

}  // namespace xtape::detail::quadrature
