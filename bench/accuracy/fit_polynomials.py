"""Prints lib/kernels/simd/coefficients.hpp, and each fit's error on stderr. Needs mpmath."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
mp.dps = 80
NODES = 96
REWEIGHTINGS = 6
FLOAT_BITS, DOUBLE_BITS = 24, 53

HEAD = """\
// The polynomials of the SIMD functions, lowest power first, for float and for double.
// Printed by bench/accuracy/fit_polynomials.py.
#pragma once

namespace xtape::kernels::coefficients {

template <int float_terms, int double_terms>
struct Polynomial {
  float floats[float_terms];
  double doubles[double_terms];
};
"""


@dataclass
class Fit:
    """A polynomial P to fit. `weight` turns an error in P into a relative error of the result."""

    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: float
    high: tuple[float, ...]  # one for each precision
    terms: tuple[int, ...]
    precisions: tuple[int, ...] = (FLOAT_BITS, DOUBLE_BITS)


def solve_rounded(matrix: list[list[Real]], bits: int) -> list[Real]:
    """Solves an augmented system, rounding each unknown so that those before it make up for it."""
    size = len(matrix)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = matrix[row][pivot] / matrix[pivot][pivot]
            matrix[row] = [a - factor * b for a, b in zip(matrix[row], matrix[pivot])]
    unknowns = [mp.zero] * size
    for row in reversed(range(size)):
        exact = (matrix[row][size] - mp.fdot(matrix[row][:size], unknowns)) / matrix[row][row]
        with mp.workprec(bits):
            unknowns[row] = +exact
    return unknowns


def minimax(fit: Fit, high: float, terms: int, bits: int) -> tuple[Real, list[Real]]:
    """Lawson's reweighted least squares on Chebyshev nodes. Gives the error and the coefficients."""
    middle, radius = (high + fit.low) / 2, (high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    values = [fit.target(x) for x in nodes]
    weights = [fit.weight(x) for x in nodes]
    powers = [[x**k for x in nodes] for k in range(2 * terms - 1)]
    emphasis = [w * w for w in weights]
    candidates = []
    for _ in range(REWEIGHTINGS):
        moments = [mp.fdot(emphasis, power) for power in powers]
        weighted = [e * v for e, v in zip(emphasis, values)]
        order = range(terms - 1, -1, -1)
        system = [[moments[i + j] for j in order] + [mp.fdot(weighted, powers[i])] for i in order]
        found = solve_rounded(system, bits)
        errors = [abs((mp.polyval(found, x) - v) * w) for x, v, w in zip(nodes, values, weights)]
        worst = max(errors)
        candidates.append((worst, found[::-1]))
        emphasis = [e * (0.1 + error / worst) for e, error in zip(emphasis, errors)]
    return min(candidates)


def odd_fit(name: str, f: Callable[[Real], Real], high: float, terms: tuple[int, int]) -> Fit:
    """The fit of an odd function whose slope at 0 is 1."""
    return Fit(
        name,
        f"{name}(x) = x + x^3 P(x^2), for |x| <= {high}",
        lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)),
        0,
        (high**2, high**2),
        terms,
    )


def scaled_erfc(t: Real) -> Real:
    """(1 + 2x) exp(x^2) erfc(x), where t = x / (x + 3)."""
    x = 3 * t / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def scaled_normal_tail(t: Real) -> Real:
    """(x + 4) exp(x^2 / 2) erfc(x / sqrt(2)) / 2, where t = x / (x + 4)."""
    x = 4 * t / (1 - t)
    return (x + 4) * mp.exp(x * x / 2) * mp.erfc(x / mp.sqrt(2)) / 2


def inverse_erf(w: Real) -> Real:
    """erfinv(x), where w = -log(1 - x^2)."""
    complement = -w - mp.log(1 + mp.sqrt(-mp.expm1(-w)))
    y = mp.sqrt(w)
    for _ in range(7):
        tail = mp.erfc(y)
        y += (mp.log(tail) - complement) * tail * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
    return y


def tail_fit(
    name: str, centre: int, low: float, high: tuple[float, float], terms: tuple[int, int]
) -> Fit:
    """The fit of one stretch of erfinv's tail."""
    return Fit(
        name,
        f"erfinv(x) = sqrt(w) (1 + P(v)), where v = log(w) - {centre} is in [{low}, {high[1]}]",
        lambda v: inverse_erf(mp.exp(v + centre)) / mp.exp((v + centre) / 2) - 1,
        lambda _: mp.one,
        low,
        high,
        terms,
    )


FITS = [
    Fit(
        "exp",
        "exp(r) = 1 + r + r^2 P(r), for |r| <= log(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        -0.347,
        (0.347, 0.347),
        (5, 10),
    ),
    Fit(
        "log",
        "log(1 + f) = f + f^2 P(f), for a float f in [-1/4, 1/2]",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / abs(mp.log1p(f)),
        -0.25,
        (0.5,),
        (9,),
        (FLOAT_BITS,),
    ),
    odd_fit("atanh", mp.atanh, 0.1716, (3, 7)),
    Fit(
        "atanh_precise",
        "atanh(s) = s + s^3 / 3 + s^5 P(s^2), to ten more bits",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        0,
        (0.02945, 0.02945),
        (3, 7),
    ),
    odd_fit("sin", mp.sin, 0.9, (4, 7)),
    Fit(
        "cos",
        "cos(x) = 1 + x^2 P(x^2), for |x| <= 0.9",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        0,
        (0.81, 0.81),
        (4, 7),
    ),
    odd_fit("asin", mp.asin, 0.5, (5, 12)),
    odd_fit("atan", mp.atan, 1, (8, 19)),
    Fit(
        "erf",
        "-log(erfc(x)) = x + x P(x), for x up to 4 in float and 6 in double",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        0,
        (4, 6),
        (9, 24),
    ),
    Fit(
        "erfc",
        "(1 + 2x) exp(x^2) erfc(x) = 1 + P(x / (x + 3) - 3 / 8)",
        lambda t: scaled_erfc(t + 0.375) - 1,
        lambda t: 1 / scaled_erfc(t + 0.375),
        -0.375,
        (0.385, 0.525),
        (11, 23),
    ),
    Fit(
        "normal_tail",
        "(x + 4) exp(x^2 / 2) erfc(x / sqrt(2)) / 2 = P(x / (x + 4) - 3 / 8)",
        lambda t: scaled_normal_tail(t + 0.375),
        lambda t: 1 / scaled_normal_tail(t + 0.375),
        -0.375,
        (0.393, 0.529),
        (9, 22),
    ),
    Fit(
        "erfinv",
        "erfinv(x) = x + x P(w), where w = -log(1 - x^2) <= 4",
        lambda w: inverse_erf(w) / mp.sqrt(-mp.expm1(-w)) - 1,
        lambda w: mp.sqrt(-mp.expm1(-w)) / inverse_erf(w),
        0,
        (4, 4),
        (10, 21),
    ),
    tail_fit("erfinv_near", 2, -0.62, (1, 1), (9, 22)),
    tail_fit("erfinv_far", 4, -1, (0.65, 2.62), (7, 25)),
    Fit(
        "lgamma",
        "lgamma(2 + t) = t P(t), for a double t with |t| <= 1/2",
        lambda t: mp.loggamma(2 + t) / t,
        lambda t: t / mp.loggamma(2 + t),
        -0.5,
        (0.5,),
        (18,),
        (DOUBLE_BITS,),
    ),
]


def main() -> None:
    """Fits every polynomial in each of its precisions."""
    print(HEAD)
    for fit in FITS:
        lists = []
        for high, terms, bits in zip(fit.high, fit.terms, fit.precisions):
            error, found = minimax(fit, high, terms, bits)
            print(f"{fit.name}: {float(error * 2**bits):.3g} x 2^-{bits}", file=sys.stderr)
            form = "{:.8e}F" if bits == FLOAT_BITS else "{:.16e}"
            lists.append("{" + ", ".join(form.format(float(c)) for c in found) + "}")
        print(f"/// {fit.meaning}.")
        if len(lists) == 1:
            kind = "float" if fit.precisions[0] == FLOAT_BITS else "double"
            print(f"inline constexpr {kind} {fit.name}[] = {lists[0]};\n")
            continue
        print(f"inline constexpr Polynomial<{fit.terms[0]}, {fit.terms[1]}> {fit.name} = ")
        print("{" + ", ".join(lists) + "};\n")
    print("}  // namespace xtape::kernels::coefficients")


if __name__ == "__main__":
    main()
