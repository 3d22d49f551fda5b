"""The programs that are small enough to unroll, as C that CasADi generates from scalar symbols."""

import ctypes
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import casadi
import formulas
import numpy as np
from formulas import Array


def jacobians(value: Array, *sources: Array) -> list[Array]:
    """One Jacobian split by source, so that the sweeps are shared."""
    whole = casadi.jacobian(value, casadi.vertcat(*sources))
    return list(casadi.horzsplit(whole, [0, sources[0].numel(), whole.size2()]))


def chain(x: Array, b: Array) -> list[Array]:
    y = x
    for _ in range(100):
        y = casadi.tanh(y * b + x)
    value = casadi.sum1(y)
    return [value, *jacobians(value, x, b)]


def quadrotor(state: Array, control: Array) -> list[Array]:
    after = formulas.runge_kutta(
        lambda x: casadi.vertcat(*formulas.quadrotor_rates(casadi, x, control)), state
    )
    return jacobians(after, state, control)


def arm(state: Array, control: Array) -> list[Array]:
    links = control.numel()
    carried = np.arange(links, 0.0, -1)
    shared = casadi.DM(np.minimum.outer(carried, carried))

    def rates(x: Array) -> Array:
        angles, spins = x[:links], x[links:]
        repeated = casadi.repmat(angles, 1, links)
        between = repeated - repeated.T
        weights = 9.81 * casadi.DM(carried) * casadi.sin(angles)
        torques = control - shared * casadi.sin(between) @ spins**2 - weights
        factors = casadi.ldl(shared * casadi.cos(between))
        return casadi.vertcat(spins, casadi.ldl_solve(torques, *factors))

    return jacobians(formulas.midpoint(rates, state), state, control)


def cable(heights: Array) -> list[Array]:
    return [casadi.hessian(casadi.sum1(formulas.cable_energies(casadi, heights)), heights)[0]]


def garch(parameters: Array, returns: Array) -> list[Array]:
    base, reaction, memory = casadi.vertsplit(parameters)
    variance, total = base / (1 - reaction - memory), 0
    for shock in casadi.vertsplit(returns**2):
        total += casadi.log(variance) + shock / variance
        variance = base + reaction * shock + memory * variance
    return [casadi.hessian(total, parameters)[0]]


# Each takes vectors. Inputs that are matrices are mapped over, a row at a time.
PROGRAMS: dict[str, Callable[..., list[Array]]] = {
    "chain": chain,
    "quadrotor": quadrotor,
    "quadrotor_knots": quadrotor,
    "arm": arm,
    "cable": cable,
    "garch": garch,
}

FLAGS = ["-O2", "-march=native", "-fno-math-errno", "-shared", "-fPIC"]


class Casadi:
    """Its calls are timed in a C loop, so nothing of Python's is counted."""

    def __init__(self, name: str, inputs: Sequence[Array], folder: Path) -> None:
        start = time.perf_counter()
        symbols = [casadi.SX.sym(f"input{i}", x.shape[-1]) for i, x in enumerate(inputs)]
        # Transposed and dense, its results lie in memory as the others' do.
        outputs = [casadi.densify(y.T) for y in PROGRAMS[name](*symbols)]
        function = casadi.Function("program", symbols, outputs, {"cse": True})
        if inputs[0].ndim == 2:
            function = function.map("program", "serial", len(inputs[0]), [], [])
        generator = casadi.CodeGenerator("program.c")
        generator.add(function)
        source, library = generator.generate(f"{folder}/"), folder / f"{name}.so"
        loop = Path(__file__).with_name("repeat.c")
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *FLAGS, source, loop, "-o", library, "-lm"], check=True)
        self.repeat = ctypes.CDLL(str(library)).repeat

        self.inputs = [np.ascontiguousarray(x) for x in inputs]
        self.outputs = [np.empty(function.nnz_out(i)) for i in range(function.n_out())]
        self.buffers = (
            (ctypes.c_void_p * function.sz_arg())(*(x.ctypes.data for x in self.inputs)),
            (ctypes.c_void_p * function.sz_res())(*(y.ctypes.data for y in self.outputs)),
            (ctypes.c_longlong * function.sz_iw())(),
            (ctypes.c_double * function.sz_w())(),
        )
        self.seconds(1)
        self.first_call = time.perf_counter() - start

    def seconds(self, calls: int) -> float:
        start = time.perf_counter()
        self.repeat(ctypes.c_longlong(calls), *self.buffers)
        return time.perf_counter() - start

    def results(self) -> list[Array]:
        return self.outputs
