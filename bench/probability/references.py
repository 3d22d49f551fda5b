"""Prints exact values for bench_tails, a line each: a name, its arguments and its value.

The one argument is the number of points for each function. Needs mpmath.
"""

import math
import random
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

from mpmath import mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
Point = tuple[float, ...]
DIGITS = 40
draw = random.Random(1)


# ---- Exact values. A pair of tails is the lower one and the upper one.


def both(tail: Real, is_upper: bool) -> tuple[Real, Real]:
    """A pair of tails, from one."""
    return (1 - tail, tail) if is_upper else (tail, 1 - tail)


def falling_integral(exponent: Callable[[Real], Real], scale: Real) -> Real:
    """The integral of exp(exponent(s)) over s > 0, where the exponent is concave and falls."""
    top, ends = exponent(0), [mp.zero, min(scale, mp.one)]
    while exponent(ends[-1]) - top > -100:
        ends.append(2 * ends[-1])
    digits = mp.dps

    def integrand(s: Real) -> Real:
        with mp.workdps(digits):
            return mp.exp(exponent(s * ends[1]) - top)

    with mp.workdps(DIGITS):
        area = mp.quad(integrand, [end / ends[1] for end in ends], method="gauss-legendre")
    return area * ends[1] * mp.exp(top)


def gamma_tails(a: Real, x: Real) -> tuple[Real, Real]:
    """By mpmath's own function, or by quadrature where that is too slow."""
    if a < 1e3:
        limits = (x, mp.inf) if x > a else (0, x)
        return both(mp.gammainc(a, *limits, regularized=True), x > a)
    way, start, norm = 1 if x > a else -1, mp.log(x), mp.loggamma(a)
    tail = falling_integral(
        lambda s: a * (start + way * s) - x * mp.exp(way * s) - norm, 1 / (abs(x - a) + mp.sqrt(x))
    )
    return both(tail, x > a)


def beta_tails(a: Real, b: Real, x: Real, y: Real) -> tuple[Real, Real]:
    """Likewise, where y is 1 - x."""
    if a * y < b * x:
        return beta_tails(b, a, y, x)[::-1]
    if max(a, b) < 1e3:
        return both(mp.betainc(a, b, 0, x, regularized=True), False)
    start, norm = mp.log(x / y), log_beta(a, b)
    tail = falling_integral(
        lambda s: a * (start - s) - (a + b) * mp.log1p(mp.exp(start - s)) - norm,
        1 / (a * y - b * x + mp.sqrt((a + b) * x * y)),
    )
    return both(tail, False)


def student_tails(df: Real, t: Real) -> tuple[Real, Real]:
    """Half of a beta tail lies on each side."""
    total = df + t * t
    beyond = beta_tails(df / 2, mp.mpf(0.5), df / total, t * t / total)[0] if t else mp.one
    return both(beyond / 2, t > 0)


def normal_tails(z: Real) -> tuple[Real, Real]:
    """Of the standard normal distribution."""
    return mp.ncdf(z), mp.ncdf(-z)


def log_beta(a: Real, b: Real) -> Real:
    """log(B(a, b))."""
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_first(tail: Real, other: Real) -> Real:
    """The logarithm of the first of a pair of tails."""
    return mp.log(tail) if tail < other else mp.log1p(-other)


def sigmoid(x: Real) -> Real:
    """The chance with these log-odds."""
    return 1 / (1 + mp.exp(-x))


def log_binomial(k: Real, rest: Real, p: Real, q: Real) -> Real:
    """Of k successes and `rest` failures, in any order."""
    return k * mp.log(p) + rest * mp.log(q) - log_beta(k + 1, rest + 1) - mp.log(k + rest + 1)


# ---- Arguments


def size(low: float, high: float) -> float:
    """Spread evenly over these powers of ten."""
    return 10 ** draw.uniform(low, high)


def signed(low: float, high: float) -> float:
    """The same, with either sign."""
    return draw.choice((-1, 1)) * size(low, high)


def real(most: float = 150) -> float:
    """Moderate more often than not."""
    return draw.choice((draw.uniform(-40, 40), signed(-1, 1.5), signed(-8, 8), signed(-most, most)))


def shape() -> float:
    """Tiny, moderate or huge."""
    return draw.choice((size(-15, 0), size(-1, 1.5), size(1, 3.5), size(3, 15)))


def stray(spread: float) -> float:
    """A logarithm's distance from its mean: in the bulk, in a tail, or far beyond."""
    deviations = draw.choice((draw.gauss(0, 1), draw.uniform(-35, 35), signed(-3, 3)))
    return deviations * min(spread, 1) if abs(deviations) * min(spread, 1) < 60 else signed(0, 1.7)


def gamma_point() -> Point:
    """a and x."""
    a = draw.choice((shape(), shape(), shape(), size(-300, 30)))
    return a, max(a, 1) * math.exp(stray(a**-0.5))


def logit_point(most: float = math.inf) -> Point:
    """a, b and logit(x)."""
    a, b = shape(), shape()
    if min(a, b) > most:
        return logit_point(most)
    return a, b, math.log((a + 1) / (b + 1)) + stray(math.sqrt(1 / a + 1 / b))


def beta_point() -> Point:
    """a, b and x."""
    a, b, logit = logit_point()
    return a, b, min(float(sigmoid(logit)), 1 - 2**-24)


def located() -> Point:
    """loc, scale and x."""
    loc, scale = draw.uniform(-3, 3), size(-2, 2)
    return loc, scale, loc + scale * real()


def log_normal_point() -> Point:
    """loc, scale and x."""
    loc, scale = draw.uniform(-3, 3), size(-0.5, 0.5)
    return loc, scale, math.exp(loc + scale * draw.uniform(-45, 45))


def rated_gamma_point() -> Point:
    """a, rate and x."""
    (a, x), rate = gamma_point(), size(-5, 5)
    return a, rate, x / rate


def poisson_point() -> Point:
    """The rate and the count."""
    a, x = gamma_point()
    return x, math.floor(min(a, 1e15))


def trials_point(whole: bool, by_logit: bool) -> Point:
    """The trials of a binomial or the failures of a negative one, the chance, and the count."""
    a, b, chance = logit_point(1e8) if by_logit else beta_point()
    return (math.floor(a) + math.ceil(b) if whole else b), chance, math.floor(a)


# ---- What is measured

FUNCTIONS: dict[str, tuple[Callable[[], Point], Callable[..., Real]]] = {
    "ndtr": (lambda: (real(),), mp.ncdf),
    "log_ndtr": (lambda: (real(),), lambda x: log_first(*normal_tails(x))),
    "erfcx": (lambda: (max(real(), draw.uniform(-26, 0)),), lambda x: mp.exp(x * x) * mp.erfc(x)),
    "logaddexp": (lambda: (real(), real()), lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y)))),
    "log1mexp": (lambda: (real(),), lambda x: log_first(-mp.expm1(-abs(x)), mp.exp(-abs(x)))),
    "log_sigmoid": (lambda: (real(),), lambda x: -mp.log1p(mp.exp(-x))),
    "logit": (lambda: (float(sigmoid(min(real(2), 15))),), lambda p: mp.log(p / (1 - p))),
    "lbeta": (lambda: (shape(), draw.choice((shape(), size(-300, 300)))), log_beta),
    "igamma": (gamma_point, lambda a, x: gamma_tails(a, x)[0]),
    "igammac": (gamma_point, lambda a, x: gamma_tails(a, x)[1]),
    "betainc": (beta_point, lambda a, b, x: beta_tails(a, b, x, 1 - x)[0]),
    "bessel_i0e": (lambda: (real(),), lambda x: mp.besseli(0, x) * mp.exp(-abs(x))),
    "bessel_i1e": (lambda: (real(),), lambda x: mp.besseli(1, x) * mp.exp(-abs(x))),
}

# Those whose slope by the first argument is measured too. A function near 1 has lost its slope's
# digits, so a pair of tails gives the slope of its lesser one.
SLOPES: dict[str, Callable[..., Real]] = {
    **{name: FUNCTIONS[name][1] for name in ("log_ndtr", "erfcx", "lbeta")},
    **{name: FUNCTIONS[name][1] for name in ("bessel_i0e", "bessel_i1e")},
    "igamma": gamma_tails,
    "betainc": lambda a, b, x: beta_tails(a, b, x, 1 - x),
}

Family = tuple[Callable[[], Point], Callable[..., Real], Callable[..., tuple[Real, Real]]]


def trials_families(suffix: str, chances: Callable[[Real], tuple[Real, Real]]) -> dict[str, Family]:
    """The two families of repeated trials, for one form of the chance."""
    return {
        "Binomial" + suffix: (
            lambda: trials_point(True, not suffix),
            lambda n, c, k: log_binomial(k, n - k, *chances(c)),
            lambda n, c, k: beta_tails(k + 1, n - k, *chances(c))[::-1],
        ),
        "NegativeBinomial" + suffix: (
            lambda: trials_point(False, not suffix),
            lambda r, c, k: log_binomial(k, r, *chances(c)) + mp.log(r / (k + r)),
            lambda r, c, k: beta_tails(k + 1, r, *chances(c))[::-1],
        ),
    }


FAMILIES: dict[str, Family] = {
    "Normal": (
        located,
        lambda m, s, x: mp.log(mp.npdf(x, m, s)),
        lambda m, s, x: normal_tails((x - m) / s),
    ),
    "LogNormal": (
        log_normal_point,
        lambda m, s, x: mp.log(mp.npdf(mp.log(x), m, s) / x),
        lambda m, s, x: normal_tails((mp.log(x) - m) / s),
    ),
    "StudentT": (
        lambda: (shape(), *located()),
        lambda n, m, s, x: -(n + 1) / 2 * mp.log1p(((x - m) / s) ** 2 / n)
        - log_beta(n / 2, 0.5)
        - mp.log(s * mp.sqrt(n)),
        lambda n, m, s, x: student_tails(n, (x - m) / s),
    ),
    "Cauchy": (
        located,
        lambda m, s, x: mp.log(s / mp.pi / (s * s + (x - m) ** 2)),
        lambda m, s, x: both(mp.atan2(s, abs(x - m)) / mp.pi, x > m),
    ),
    "Laplace": (
        located,
        lambda m, s, x: -abs(x - m) / s - mp.log(2 * s),
        lambda m, s, x: both(mp.exp(-abs(x - m) / s) / 2, x > m),
    ),
    "Exponential": (
        lambda: (size(-3, 3), abs(real())),
        lambda r, x: mp.log(r) - r * x,
        lambda r, x: (-mp.expm1(-r * x), mp.exp(-r * x)),
    ),
    "Gamma": (
        rated_gamma_point,
        lambda a, r, x: a * mp.log(r * x) - r * x - mp.loggamma(a) - mp.log(x),
        lambda a, r, x: gamma_tails(a, r * x),
    ),
    "Beta": (
        beta_point,
        lambda a, b, x: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        lambda a, b, x: beta_tails(a, b, x, 1 - x),
    ),
    "Poisson": (
        poisson_point,
        lambda r, k: k * mp.log(r) - r - mp.loggamma(k + 1),
        lambda r, k: gamma_tails(k + 1, r)[::-1],
    ),
    **trials_families("", lambda logit: (sigmoid(logit), sigmoid(-logit))),
    **trials_families("::from_probs", lambda p: (p, 1 - p)),
}


def points(choose: Callable[[], Point], count: int) -> Iterator[list[Real]]:
    """Each with the working precision set for it. Every other one is held by a float32."""
    for index in range(count):
        point = choose()
        if index % 2 == 1 and all(1e-30 < abs(x) < 2**24 or x == 0 for x in point):
            point = tuple(struct.unpack("f", struct.pack("f", x))[0] for x in point)
        mp.dps = DIGITS + 3 * max(int(abs(math.log10(abs(x)))) for x in (*point, 1e9) if x != 0)
        yield [mp.mpf(x) for x in point]


def slope(f: Callable[..., Real], first: Real, *rest: Real) -> Real:
    """By a central difference."""
    step = min(abs(first), mp.sqrt(abs(first))) * mp.mpf(10) ** -12
    after, before = f(first + step, *rest), f(first - step, *rest)
    if not isinstance(after, tuple):
        return (after - before) / (2 * step)
    return (after[0] - before[0] if after[0] < after[1] else before[1] - after[1]) / (2 * step)


def show(name: str, point: list[Real], *values: Real) -> None:
    """Prints a line."""
    print(name, *(repr(float(x)) for x in (*point, *values)))


def main(count: int) -> None:
    """A family's line has five values: its log-density, its two tails, and their logarithms."""
    for name, (choose, exact) in FUNCTIONS.items():
        for point in points(choose, count):
            show(name, point, exact(*point))
            if name in SLOPES:
                show(name + "'", point, slope(SLOPES[name], *point))
    for name, (choose, log_prob, tails) in FAMILIES.items():
        for point in points(choose, count):
            pair = tails(*point)
            show(name, point, log_prob(*point), *pair, log_first(*pair), log_first(*pair[::-1]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
