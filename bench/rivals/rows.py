"""What is measured. Each name is a program in programs.cpp, with_jax.py and maybe with_casadi.py."""

from dataclasses import dataclass

import numpy as np
from formulas import Array


@dataclass
class Row:
    name: str
    work: str
    inputs: list[Array]


def all_rows() -> list[Row]:
    generator = np.random.default_rng(1)

    def between(low: float, high: float, *shape: int) -> Array:
        return generator.uniform(low, high, shape)

    def normal(*shape: int) -> Array:
        return generator.standard_normal(shape)

    def singles(*shapes: tuple[int, ...]) -> list[Array]:
        return [between(-0.3, 0.3, *shape).astype(np.float32) for shape in shapes]

    markets = [(80, 120), (0.1, 0.5), (0.01, 0.05), (0.25, 2), (80, 120)]
    return [
        Row(
            "chain",
            "gradient of 300 ops on 4 numbers",
            [between(-0.05, 0.05, 4), between(0.8, 1, 4)],
        ),
        Row(
            "quadrotor",
            "Jacobians of a Runge-Kutta step, 12 states",
            [between(-1, 1, 12), between(-1, 1, 4)],
        ),
        Row(
            "quadrotor_knots",
            "the same at 256 knots",
            [between(-1, 1, 256, 12), between(-1, 1, 256, 4)],
        ),
        Row("arm", "Jacobians of a step with 4x4 solves", [normal(8), normal(4)]),
        Row("cable", "tridiagonal Hessian, 64x64", [normal(64)]),
        Row(
            "garch",
            "Hessian of a likelihood loop, 200 steps",
            [np.array([0.1, 0.15, 0.75]), normal(200)],
        ),
        Row(
            "regression",
            "gradient of a density, 2000x16",
            [normal(16), normal(), normal(2000, 16), normal(2000)],
        ),
        Row(
            "greeks",
            "price and 4 Greeks of 200,000 options",
            [between(low, high, 200_000) for low, high in markets],
        ),
        Row(
            "asian",
            "3 Greeks by Monte Carlo, 4096 paths of 32 steps",
            [np.array(1.0), np.array(0.2), np.array(0.03), normal(32, 4096)],
        ),
        Row("gravity", "forces between 128 bodies", [normal(128, 3), between(0.5, 2, 128)]),
        Row(
            "wave",
            "gradient through a 96x96 stencil, 16 steps",
            [between(0.1, 0.4, 96, 96), normal(96, 96), normal(96, 96)],
        ),
        Row(
            "burgers",
            "gradient through `roll`, 1024 cells, 40 steps",
            [between(-1, 1, 1024), np.array(0.2), normal(1024)],
        ),
        Row(
            "recurrent",
            "gradient of 16 units, 24 steps, batch 8, float32",
            singles((8, 16), (16, 16), (16,), (24, 8, 8), (8, 16)),
        ),
        Row(
            "per_example",
            "96 gradients of a 24-48-8 network, float32",
            [*singles((24, 48), (48,), (48, 8), (8,), (96, 24)), generator.integers(0, 8, 96)],
        ),
    ]
