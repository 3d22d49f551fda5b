"""Reads the examples' logs with TensorBoard's own reader. check-tensorboard runs it."""

import io
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def load(run: Path) -> Any:
    module = import_module("tensorboard.backend.event_processing.event_accumulator")
    return module.EventAccumulator(str(run), module.STORE_EVERYTHING_SIZE_GUIDANCE).Reload()


def classifier_checks(run: Any) -> dict[str, bool]:
    losses = run.Scalars("train/loss")
    kernel = run.Histograms("1/kernel")[-1].histogram_value
    encoded = run.Images("test/images")[0].encoded_image_string
    picture = import_module("PIL.Image").open(io.BytesIO(encoded))
    nodes = run.Graph().node
    names = {node.name for node in nodes}
    sources = {edge.split(":")[0] for node in nodes for edge in node.input}
    return {
        "a loss for every tenth step": [x.step for x in losses] == list(range(10, 251, 10)),
        "the loss falls": losses[-1].value < losses[0].value / 2,
        "the accuracy ends high": run.Scalars("test/accuracy")[-1].value > 0.85,
        "a histogram of every weight": sum(kernel.bucket) == kernel.num == 784 * 256,
        "its edges rise": kernel.bucket_limit == sorted(set(kernel.bucket_limit)),
        "a picture of sixteen images": picture.size == (16 * 28, 28),
        "its pixels decode": picture.getextrema() == (0, 255),
        "the graph's names are unique": len(names) == len(nodes),
        "its edges join its nodes": bool(sources) and sources <= names,
        "its layers are grouped": "Dense_1/kernel" in names,
    }


def transformer_checks(run: Any) -> dict[str, bool]:
    sample = run.Tensors("sample")[0].tensor_proto.string_val[0].decode()
    return {"a text sample": "sample" in run.PluginTagToContent("text") and len(sample) >= 300}


def main(logs: Path) -> int:
    checks = classifier_checks(load(logs / "classifier"))
    checks |= transformer_checks(load(logs / "char_transformer"))
    for claim, holds in checks.items():
        print("ok    " if holds else "FAILED", claim)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
