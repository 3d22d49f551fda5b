"""The programs in JAX, under `jit`. Loops are `lax.scan`, unrolled only where that is faster."""

import time
from collections.abc import Callable, Sequence

import formulas
import jax
import jax.numpy as jnp
import numpy as np
from formulas import Array
from jax import lax
from jax.scipy.special import ndtr

jax.config.update("jax_enable_x64", True)
# On one core, handing each call to another thread only costs time.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def chain(x: Array, b: Array) -> Array:
    return lax.scan(lambda y, _: (jnp.tanh(y * b + x), None), x, length=100)[0].sum()


def quadrotor_step(state: Array, control: Array) -> Array:
    return formulas.runge_kutta(
        lambda x: jnp.stack(formulas.quadrotor_rates(jnp, x, control)), state
    )


def arm_step(state: Array, control: Array) -> Array:
    carried = np.arange(len(control), 0.0, -1)
    shared = np.minimum.outer(carried, carried)

    def rates(x: Array) -> Array:
        angles, spins = jnp.split(x, 2)
        between = angles[:, None] - angles
        torques = control - shared * jnp.sin(between) @ spins**2 - 9.81 * carried * jnp.sin(angles)
        return jnp.concatenate([spins, jnp.linalg.solve(shared * jnp.cos(between), torques)])

    return formulas.midpoint(rates, state)


def garch_deviance(parameters: Array, returns: Array) -> Array:
    base, reaction, memory = parameters
    shocks = returns**2
    _, variances = lax.scan(
        lambda variance, shock: (base + reaction * shock + memory * variance, variance),
        base / (1 - reaction - memory),
        shocks,
        unroll=4,
    )
    return jnp.sum(jnp.log(variances) + shocks / variances)


def regression(weights: Array, log_scale: Array, features: Array, targets: Array) -> Array:
    errors = (targets - features @ weights) * jnp.exp(-log_scale)
    prior = -(jnp.sum(weights**2) + log_scale**2) / 2
    return jnp.sum(-2.5 * jnp.log1p(errors**2 / 4) - log_scale) + prior


def put_price(spot: Array, volatility: Array, rate: Array, years: Array, strike: Array) -> Array:
    deviation, owed = volatility * jnp.sqrt(years), strike * jnp.exp(-rate * years)
    upper = jnp.log(owed / spot) / deviation + deviation / 2
    return owed * ndtr(upper) - spot * ndtr(upper - deviation)


def asian_price(spot: Array, volatility: Array, rate: Array, normals: Array) -> Array:
    dt = 1 / len(normals)

    def step(carry: Array, normal: Array) -> tuple[Array, None]:
        price, average = carry
        local = volatility * lax.rsqrt(price)
        price *= jnp.exp((rate - local**2 / 2) * dt + local * dt**0.5 * normal)
        return (price, average + dt * price), None

    start = jnp.full_like(normals[0], spot), jnp.zeros_like(normals[0])
    (_, average), _ = lax.scan(step, start, normals)
    return jnp.exp(-rate) * jnp.mean(jnp.maximum(average - 1, 0))


def gravity_energy(positions: Array, masses: Array) -> Array:
    squares = jnp.sum((positions[:, None] - positions) ** 2, -1)
    return -jnp.sum(masses[:, None] * masses * lax.rsqrt(squares + 0.01)) / 2


def wave_misfit(stiffness: Array, start: Array, observed: Array) -> Array:
    def step(carry: Array, _: None) -> tuple[Array, None]:
        previous, now = carry
        wide = jnp.pad(now, 1)
        around = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]
        return (now, 2 * now - previous + stiffness * (around - 4 * now)), None

    (_, end), _ = lax.scan(step, (start, start), length=16)
    return jnp.sum((end - observed) ** 2)


def burgers_misfit(start: Array, viscosity: Array, observed: Array) -> Array:
    def step(u: Array, _: None) -> tuple[Array, None]:
        left, right = jnp.roll(u, 1), jnp.roll(u, -1)
        return u - 0.1 * u * (right - left) + viscosity * (left - 2 * u + right), None

    return jnp.sum((lax.scan(step, start, length=40)[0] - observed) ** 2)


def recurrent_loss(
    kernel: Array, recurrent: Array, bias: Array, sequence: Array, targets: Array
) -> Array:
    hidden, _ = lax.scan(
        lambda hidden, drive: (jnp.tanh(drive + hidden @ recurrent), None),
        jnp.zeros_like(targets),
        sequence @ kernel + bias,
    )
    return jnp.mean((hidden - targets) ** 2)


def example_loss(w0: Array, b0: Array, w1: Array, b1: Array, x: Array, label: Array) -> Array:
    return -jax.nn.log_softmax(jnp.tanh(x @ w0 + b0) @ w1 + b1)[label]


PROGRAMS: dict[str, Callable[..., Array]] = {
    "chain": jax.value_and_grad(chain, (0, 1)),
    "quadrotor": jax.jacfwd(quadrotor_step, (0, 1)),
    "quadrotor_knots": jax.vmap(jax.jacfwd(quadrotor_step, (0, 1))),
    "arm": jax.jacfwd(arm_step, (0, 1)),
    "cable": jax.hessian(lambda heights: formulas.cable_energies(jnp, heights).sum()),
    "garch": jax.jacfwd(jax.jacfwd(garch_deviance)),
    "regression": jax.value_and_grad(regression, (0, 1)),
    "greeks": jax.vmap(jax.value_and_grad(put_price, (0, 1, 2, 3))),
    "asian": jax.value_and_grad(asian_price, (0, 1, 2)),
    "gravity": jax.value_and_grad(gravity_energy),
    "wave": jax.value_and_grad(wave_misfit),
    "burgers": jax.value_and_grad(burgers_misfit, (0, 1)),
    "recurrent": jax.value_and_grad(recurrent_loss, (0, 1, 2)),
    "per_example": jax.vmap(jax.grad(example_loss, (0, 1, 2, 3)), (None, None, None, None, 0, 0)),
}


class Jax:
    """Its times include the dispatch from Python, which is some microseconds."""

    def __init__(self, name: str, inputs: Sequence[Array]) -> None:
        self.inputs = jax.block_until_ready(jax.device_put(list(inputs)))
        self.function = jax.jit(lambda *arrays: jax.tree.leaves(PROGRAMS[name](*arrays)))
        self.first_call = self.seconds(1)

    def seconds(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            self.function(*self.inputs)[0].block_until_ready()
        return time.perf_counter() - start

    def results(self) -> list[Array]:
        return [np.asarray(result) for result in self.function(*self.inputs)]
