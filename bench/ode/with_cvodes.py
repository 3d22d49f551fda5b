"""CasADi's side of bench_ode: a problem's states at ten times, and their Jacobian in its rates.

It prints the least time of a call in seconds, then the results, then those at a far tighter
tolerance, for reference.
"""
import sys
import timeit
from collections.abc import Callable

import casadi
import numpy as np


def robertson(y: casadi.SX, k: casadi.SX) -> list[casadi.SX]:
    gain, loss = k[0] * y[0] - k[2] * y[1] * y[2], k[1] * y[1] * y[1]
    return [-gain, gain - loss, loss]


def lotka_volterra(y: casadi.SX, k: casadi.SX) -> list[casadi.SX]:
    return [k[0] * y[0] - k[1] * y[0] * y[1], k[3] * y[0] * y[1] - k[2] * y[1]]


PROBLEMS = {
    "Robertson": (robertson, [1, 0, 0], [0.04, 3e7, 1e4], 10.0 ** np.arange(-4, 6)),
    "Lotka-Volterra": (lotka_volterra, [1, 1], [1.5, 1, 3, 1], np.arange(1.0, 11)),
}


def solver(name: str, rtol: float, atol: float) -> Callable[[], casadi.DM]:
    f, start, rates, times = PROBLEMS[name]
    y, k = casadi.SX.sym("y", len(start)), casadi.SX.sym("k", len(rates))
    equation = {"x": y, "p": k, "ode": casadi.vertcat(*f(y, k))}
    options = {"reltol": rtol, "abstol": atol, "max_num_steps": 1000000}
    integrator = casadi.integrator("solve", "cvodes", equation, 0, times, options)
    p = casadi.MX.sym("p", len(rates))
    states = casadi.vec(integrator(x0=start, p=p)["xf"])
    slopes = casadi.jtimes(states, p, casadi.MX.eye(len(rates)))
    both = casadi.Function("both", [p], [casadi.horzcat(states, slopes * casadi.repmat(p.T, states.numel()))])
    return lambda: both(rates)


timed = solver(sys.argv[1], 1e-8, 1e-10)
print(min(timeit.repeat(timed, number=1, repeat=30)))
for results in timed(), solver(sys.argv[1], 1e-13, 1e-18)():
    print(*np.array(results).ravel())
