"""Formulas that read the same in JAX and in CasADi. `lib` is `jax.numpy` or `casadi`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

Array = Any  # of NumPy, of JAX or of CasADi's symbols
DT = 0.01


def quadrotor_rates(lib: ModuleType, state: Array, control: Array) -> list[Array]:
    roll, pitch, yaw, p, q, r = (state[i] for i in range(6, 12))
    sin_roll, cos_roll = lib.sin(roll), lib.cos(roll)
    sin_pitch, cos_pitch = lib.sin(pitch), lib.cos(pitch)
    sin_yaw, cos_yaw = lib.sin(yaw), lib.cos(yaw)
    lift = control[0] / 1.3
    turn = q * sin_roll + r * cos_roll
    return [
        state[3],
        state[4],
        state[5],
        lift * (cos_roll * sin_pitch * cos_yaw + sin_roll * sin_yaw),
        lift * (cos_roll * sin_pitch * sin_yaw - sin_roll * cos_yaw),
        lift * cos_roll * cos_pitch - 9.81,
        p + turn * sin_pitch / cos_pitch,
        q * cos_roll - r * sin_roll,
        turn / cos_pitch,
        (control[1] - q * r * 0.018) / 0.02,
        (control[2] + p * r * 0.02) / 0.022,
        (control[3] - p * q * 0.002) / 0.04,
    ]


def runge_kutta(rates: Callable[[Array], Array], state: Array) -> Array:
    k1 = rates(state)
    k2 = rates(state + DT / 2 * k1)
    k3 = rates(state + DT / 2 * k2)
    k4 = rates(state + DT * k3)
    return state + DT / 6 * (k1 + 2 * (k2 + k3) + k4)


def midpoint(rates: Callable[[Array], Array], state: Array) -> Array:
    return state + DT * rates(state + DT / 2 * rates(state))


def cable_energies(lib: ModuleType, heights: Array) -> Array:
    left, right = heights[:-1], heights[1:]
    return (left + right) / 2 * lib.sqrt(1 + (right - left) ** 2)
