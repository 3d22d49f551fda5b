"""Prints xtape beside JAX and CasADi, on the same numbers, on one core and in the same run. It
fails if any element of their results differs, and not if xtape is slower."""

import argparse
import math
import os
import re
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

import casadi
import jax
import numpy as np
import with_casadi
from formulas import Array
from rows import Row, all_rows
from with_jax import Jax
from with_xtape import Xtape

RIVALS = ("JAX", "CasADi")
ENGINES = (*RIVALS, "eager", "compiled")
TURNS, TURN_SECONDS = 25, 0.005


class Engine(Protocol):
    """One program in one library, with its inputs in place."""

    first_call: float  # seconds, with all the tracing and compiling

    def seconds(self, calls: int) -> float: ...

    def results(self) -> list[Array]: ...


def require_agreement(engines: dict[str, Engine]) -> None:
    expected = engines["JAX"].results()
    for name, engine in engines.items():
        results = engine.results()
        if [y.size for y in results] != [y.size for y in expected]:
            raise RuntimeError(f"{name}'s results differ from JAX's in size")
        for index, (found, wanted) in enumerate(zip(results, expected)):
            found, wanted = found.ravel(), wanted.ravel()
            tolerance = 1e-4 if wanted.dtype == np.float32 else 1e-9
            # An element that is a sum may have cancelled, so it is allowed a typical one's error.
            close = abs(found - wanted) <= tolerance * (abs(wanted) + abs(wanted).mean())
            if not close.all():
                at = close.argmin()
                raise RuntimeError(
                    f"element {at} of result {index} is {found[at]} in {name}, {wanted[at]} in JAX"
                )


def calls_in_a_turn(engine: Engine) -> int:
    calls = 1
    while min(engine.seconds(calls), engine.seconds(calls)) < TURN_SECONDS:
        calls *= 2
    return calls


def least_times(engines: dict[str, Engine]) -> dict[str, float]:
    """Each engine's least seconds a call, from short turns taken in rotation."""
    calls = {name: calls_in_a_turn(engine) for name, engine in engines.items()}
    times = dict.fromkeys(engines, math.inf)
    for _ in range(TURNS):
        for name, engine in engines.items():
            times[name] = min(times[name], engine.seconds(calls[name]) / calls[name])
    return times


def digits(value: float) -> str:
    """The number to three significant digits, or to all of its whole ones."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def race(row: Row, worker: Path) -> float:
    """Prints the row, and returns its ratio."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        engines: dict[str, Engine] = {"JAX": Jax(row.name, row.inputs)}
        if row.name in with_casadi.PROGRAMS:
            engines["CasADi"] = with_casadi.Casadi(row.name, row.inputs, folder)
        for mode in ("eager", "compiled"):
            process = Xtape(row.name, row.inputs, folder, worker, mode)
            engines[mode] = stack.enter_context(closing(process))
        times = least_times(engines)
        require_agreement(engines)

    rival = min((name for name in RIVALS if name in times), key=lambda name: times[name])
    ratio = times[rival] / times["compiled"]
    print_cells(
        f"`{row.name}`: {row.work}",
        *(digits(times[name] * 1e6) if name in times else "" for name in ENGINES),
        digits(ratio),
        *(digits(engines[name].first_call * 1e3) for name in ("compiled", rival)),
    )
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the program bench_rivals")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names")
    arguments = parser.parse_args()
    try:
        rows = [row for row in all_rows() if re.search(arguments.filter, row.name)]
    except re.error as error:
        parser.error(f"not a regular expression: {arguments.filter}: {error}")
    if not rows:
        parser.error(f"no row matches; they are {', '.join(row.name for row in all_rows())}")

    # JAX sizes its pool of threads by this when it first runs, and the workers inherit it.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    # Starting up is no part of the first row's first call.
    jax.jit(lambda x: x + 1)(0.0)

    print(f"xtape beside JAX {jax.__version__} and CasADi {casadi.__version__}, on one core.")
    print("The ratio is the faster rival's time over compiled xtape's.\n")
    heads = [*(f"{name}, us" for name in ENGINES), "ratio", "first call, ms", "that rival's, ms"]
    print_cells("program", *heads)
    print_cells("---", *("---:" for _ in heads))
    ratios = []
    for row in rows:
        try:
            ratios.append(race(row, arguments.worker.resolve()))
        except RuntimeError as error:
            print(f"{row.name} FAILED: {error}", file=sys.stderr)
    if len(ratios) < len(rows):
        return 1
    print(f"\nThe geometric mean of the ratios is {digits(statistics.geometric_mean(ratios))}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
