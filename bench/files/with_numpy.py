"""NumPy's side of bench_files: `write PATH` makes a file, and `time PATH N` prints seconds."""

import sys
import time
from pathlib import Path

import numpy as np

ROWS = 1_000_000
FORMATS = {"short": "%.4f", "long": "%.17g", "integers": "%d"}


def write(path: Path) -> None:
    """Writes 400 MB of floats, or a table whose name chooses how numbers are spelt."""
    generator = np.random.default_rng(0)
    if path.suffix == ".npy":
        np.save(path, generator.random(100_000_000, dtype=np.float32))
    else:
        np.savetxt(path, generator.normal(0, 100, (ROWS, 5)), FORMATS[path.stem], ",")


def seconds_to_load(path: Path) -> float:
    """Times one load, without the freeing of its result."""
    start = time.perf_counter()
    array = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, delimiter=",")
    seconds = time.perf_counter() - start
    del array
    return seconds


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        print(min(seconds_to_load(Path(sys.argv[2])) for _ in range(int(sys.argv[3]))))
