"""SciPy's side of bench_densities: `FAMILY COUNT LOW HIGH REPEATS PARAMETER...` prints the least
seconds that the log-density takes on COUNT points from LOW to HIGH, and then its sum."""

import sys
import timeit

import numpy as np
from scipy import stats  # type: ignore[import-untyped, import-not-found, unused-ignore]

FAMILIES = {
    "Normal": stats.norm.logpdf,
    "StudentT": stats.t.logpdf,
    "Gamma": lambda x, concentration, rate: stats.gamma.logpdf(x, concentration, scale=1 / rate),
    "Beta": stats.beta.logpdf,
}

if __name__ == "__main__":
    log_prob = FAMILIES[sys.argv[1]]
    count, low, high, repeats, *parameters = map(float, sys.argv[2:])
    points = np.linspace(low, high, int(count))
    times = timeit.repeat(lambda: log_prob(points, *parameters), number=1, repeat=int(repeats))
    print(min(times), log_prob(points, *parameters).sum())
