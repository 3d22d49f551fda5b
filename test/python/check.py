"""Has xtape save NumPy's arrays in every format, and compares what Python then reads."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
DTYPES = ["b1", "i1", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]


def given_arrays() -> Arrays:
    """Every dtype in several layouts. bfloat16 holds the values exactly."""
    arrays = {}
    for dtype in map(np.dtype, DTYPES):
        values = np.arange(24).reshape(2, 3, 4) * (1.5 - 0.25j if dtype.kind == "c" else 1.5)
        array = values.astype(dtype)
        arrays[f"{dtype} matrix"] = array[1]
        arrays[f"{dtype} fortran"] = np.asfortranarray(array)
        arrays[f'{dtype} "vector" é'] = array[1, 2]
        arrays[f"{dtype} scalar"] = np.array(array[1, 2, 3])
        arrays[f"{dtype} empty"] = array[:, :0]
    return arrays


def compare(what: str, got: Arrays, expected: Arrays) -> None:
    """Exits unless the names, dtypes, shapes and values agree."""
    if set(got) != set(expected):
        sys.exit(f"{what}: the names differ: {set(got) ^ set(expected)}")
    for name, array in expected.items():
        if got[name].dtype != array.dtype or not np.array_equal(got[name], array):
            sys.exit(f"{what}: {name} is {got[name]!r}, expected {array!r}")
    print(f"{what}: {len(expected)} arrays are equal")


def check(resave: str, folder: Path) -> None:
    """Runs every comparison."""
    arrays = given_arrays()
    np.savez_compressed(folder / "given.npz", allow_pickle=False, **arrays)
    subprocess.run([resave, folder], check=True)

    compare("npy", {name: np.load(folder / f"{name}.npy") for name in arrays}, arrays)
    compare("stored npz", np.load(folder / "stored.npz"), arrays)
    compare("deflated npz", np.load(folder / "deflated.npz"), arrays)
    compare("empty npz", np.load(folder / "empty.npz"), {})

    tensors = {name: array for name, array in arrays.items() if array.dtype != np.complex128}
    compare("safetensors", safetensors.numpy.load_file(folder / "all.safetensors"), tensors)
    with safetensors.safe_open(folder / "all.safetensors", "numpy") as file:
        if file.metadata() != {"note": 'a "line"\né'}:
            sys.exit(f"safetensors: the metadata is {file.metadata()}")

    # NumPy has no bfloat16, whose bits are the upper half of a float32's.
    [(_, saved)] = safetensors.deserialize((folder / "bfloat16.safetensors").read_bytes())
    bits = np.frombuffer(saved["data"], np.uint16).astype(np.uint32) << 16
    widened = bits.view(np.float32).reshape(saved["shape"])
    compare("bfloat16", {saved["dtype"]: widened}, {"BF16": arrays["float32 matrix"]})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(sys.argv[1], Path(scratch))
