// The coefficients of the Runge-Kutta methods.
#pragma once

#include <array>
#include <cstddef>

namespace xtape::detail::ode {

inline constexpr std::size_t most_stages = 6;

/// Stage i takes a slope at `shares[i]` of the step, and the slopes up to it, in `weights[i]`, lead
/// to the next stage. The last of those is the result.
struct ExplicitTableau {
  std::size_t stages;
  std::array<double, most_stages> shares;
  std::array<std::array<double, most_stages + 1>, most_stages> weights;
};

inline constexpr ExplicitTableau classical = {
    4, {0, 0.5, 0.5, 1}, {{{0.5}, {0, 0.5}, {0, 0, 1}, {1. / 6, 1. / 3, 1. / 3, 1. / 6}}}};

inline constexpr ExplicitTableau dormand_prince = {
    6,
    {0, 0.2, 0.3, 0.8, 8. / 9, 1},
    {{{0.2},
      {3. / 40, 9. / 40},
      {44. / 45, -56. / 15, 32. / 9},
      {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
      {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
      {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84}}}};

/// The difference between its results of order 5 and order 4. The last slope is the result's.
inline constexpr std::array<double, most_stages + 1> dormand_prince_error = {
    71. / 57600, 0, -71. / 16695, 71. / 1920, -17253. / 339200, 22. / 525, -1. / 40};

/// Radau IIA with three stages, of which the last is the result.
namespace radau {

inline constexpr double root6 = 2.449489742783178098;
inline constexpr std::array<double, 3> shares = {(4 - root6) / 10, (4 + root6) / 10, 1};
inline constexpr double weights[3][3] = {
    {(88 - 7 * root6) / 360, (296 - 169 * root6) / 1800, (-2 + 3 * root6) / 225},
    {(296 + 169 * root6) / 1800, (88 + 7 * root6) / 360, (-2 - 3 * root6) / 225},
    {(16 - root6) / 36, (16 + root6) / 36, 1. / 9}};
/// With these weights on the stages' increments, a smooth solution's cancel its first slope.
inline constexpr std::array<double, 3> error = {(-13 - 7 * root6) / 3, (-13 + 7 * root6) / 3,
                                                -1. / 3};

}  // namespace radau
}  // namespace xtape::detail::ode
