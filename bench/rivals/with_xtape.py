"""The programs in xtape, which run in a process of their own: see worker.cpp."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from formulas import Array


class Xtape:
    """`mode` is "eager" or "compiled"."""

    def __init__(
        self, name: str, inputs: Sequence[Array], folder: Path, worker: Path, mode: str
    ) -> None:
        self.file = folder / f"{mode}.npz"
        np.savez(self.file, **{str(i): x for i, x in enumerate(inputs)})
        self.process = subprocess.Popen(
            [worker, name, mode, self.file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.first_call = self.seconds(1)

    def ask(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise RuntimeError(f"xtape's worker ended with status {self.process.wait()}")
        return float(reply)

    def seconds(self, calls: int) -> float:
        return self.ask(f"time {calls}")

    def results(self) -> list[Array]:
        self.ask(f"save {self.file}")
        with np.load(self.file) as arrays:
            return [arrays[str(i)] for i in range(len(arrays))]

    def close(self) -> None:
        self.process.communicate()
