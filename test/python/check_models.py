"""Has xtape load and run models that PyTorch, torchvision and transformers built at random."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

BUILD = Path(sys.argv[1])
PROMPT = [5, 17, 3, 99, 42, 7]


def run_in_xtape(name: str, folder: Path, given: dict[str, Tensor]) -> Tensor:
    """The model's result. xtape also saves it again, in the subfolder `saved`."""
    (folder / "saved").mkdir()
    save_file({key: x.contiguous() for key, x in given.items()}, folder / "given.safetensors")
    subprocess.run([BUILD / "test/python/run_model", name, folder], check=True)
    return torch.from_numpy(np.load(folder / "result.npy"))


def compare(what: str, got: Tensor, expected: Tensor, tolerance: float = 1e-4) -> None:
    """Exits unless the error is within `tolerance` times the largest expected value."""
    if got.shape != expected.shape:
        sys.exit(f"{what}: the shape is {got.shape}, expected {expected.shape}")
    error = float((got - expected).abs().max() / expected.abs().max())
    if not error <= tolerance:
        sys.exit(f"{what}: off by {error:.1e}")
    print(f"{what}: equal to {error:.1e}")


def disturb(model: nn.Module) -> None:
    """Moves the vectors from 0 and 1, where a wrong one would go unseen."""
    for x in model.state_dict().values():
        if x.ndim == 1:
            x += torch.rand_like(x) * 0.4 - 0.2


def check_module(
    name: str, model: nn.Module, given: dict[str, Tensor], run: Callable[[], Tensor], root: Path
) -> None:
    """`run` takes and gives channels last, as xtape does."""
    folder = root / name
    folder.mkdir()
    disturb(model.eval())
    save_file(model.state_dict(), folder / "model.safetensors")
    expected = run()
    compare(name, run_in_xtape(name, folder, given), expected)
    disturb(model)
    shards = (folder / "saved").glob("*.safetensors")
    model.load_state_dict({key: x for shard in shards for key, x in load_file(shard).items()})
    compare(f"{name}, saved by xtape", run(), expected)


def check_layers(root: Path) -> None:
    """The layers of run_model.cpp, and ResNet-18."""
    x, images, lengths = torch.randn(3, 7, 6), torch.randn(2, 4, 5, 6), torch.tensor([4, 7, 1])

    def check(name: str, layers: list[nn.Module], run: Callable[[Any], Tensor]) -> None:
        model = nn.Sequential(*layers)
        given = {"x": images if name == "images" else x, "lengths": lengths}
        check_module(name, model, given, lambda: run(model), root)

    def run_packed(model: Any) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        outputs, state = model[0]["stack"](packed)
        padded = nn.utils.rnn.pad_packed_sequence(outputs, True)[0]
        last = state[1] if isinstance(state, tuple) else state
        return torch.cat([padded.flatten(), last.flatten()])

    for name, kind in (("lstm", nn.LSTM), ("gru", nn.GRU)):
        check(name, [kind(6, 5, batch_first=True)], lambda model: model[0](x)[0])
        stack = kind(6, 5, 2, batch_first=True, bidirectional=True)
        check(f"stacked_{name}", [nn.ModuleDict({"stack": stack})], run_packed)
    heads = nn.MultiheadAttention(6, 2, batch_first=True)
    check("attention", [heads], lambda model: model[0](x, x, x)[0])
    check("norms", [nn.LayerNorm(6), nn.Linear(6, 4), nn.RMSNorm(4, 1e-6)], lambda model: model(x))
    check("conv1d", [nn.Conv1d(6, 4, 3, 2, 3, 2, 2)], lambda model: model(x.mT).mT)
    layers = [
        nn.ConvTranspose2d(6, 4, (3, 2), 2, (1, 0), 1, 2),
        nn.GroupNorm(2, 4),
        nn.Upsample((13, 6), mode="bilinear"),
        nn.MaxPool2d(3, 2, (1, 0)),
        nn.Upsample((10, 7)),
    ]
    check("images", layers, lambda model: model(images.movedim(3, 1)).movedim(1, 3))

    resnet, photos = torchvision.models.resnet18(), torch.randn(2, 96, 75, 3)
    check_module("resnet18", resnet, {"x": photos}, lambda: resnet(photos.movedim(3, 1)), root)
    weights = root / "resnet18/model.safetensors"
    subprocess.run([BUILD / "examples/example_resnet18", weights], check=True)


def decode(folder: Path) -> subprocess.CompletedProcess[str]:
    """Runs the example on the prompt."""
    command = [str(word) for word in (BUILD / "examples/example_decoder", folder, *PROMPT)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def greedy_logits(folder: Path) -> Tensor:
    """Of the next 16 ids, with the stored weights and float32 arithmetic."""
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids, logits = list(PROMPT), []
    for _ in range(16):
        logits.append(model(torch.tensor([ids])).logits[0, -1])
        ids.append(int(logits[-1].argmax()))
    return torch.stack(logits)


def check_llama(folder: Path, dtype: torch.dtype, shard_size: str, **settings: Any) -> None:
    """Compares the ids and the logits, and has transformers load what xtape saves."""
    config = transformers.LlamaConfig(
        vocab_size=211,
        hidden_size=96,
        intermediate_size=200,
        num_hidden_layers=3,
        num_attention_heads=6,
        initializer_range=0.15,
        **settings,
    )
    model = transformers.LlamaForCausalLM(config)
    disturb(model)
    (model.model.embed_tokens if "mixed" in folder.name else model).to(dtype)
    model.save_pretrained(folder, max_shard_size=shard_size)
    expected = greedy_logits(folder)
    compare(folder.name, run_in_xtape("llama", folder, {"x": torch.tensor(PROMPT)}), expected)
    printed = decode(folder).stdout.split()
    if [int(word) for word in printed] != expected.argmax(1).tolist():
        sys.exit(f"{folder.name}: the ids are {printed}, expected {expected.argmax(1)}")
    shutil.copy(folder / "config.json", folder / "saved")
    compare(f"{folder.name}, saved by xtape", greedy_logits(folder / "saved"), expected)


def check_refusals(folder: Path) -> None:
    """Spoils a sharded model in one way after another."""

    def check(cause: str) -> None:
        result = decode(folder)
        if result.returncode != 1 or cause not in result.stderr:
            sys.exit(f"expected an error that names {cause}, got {result}")
        print(f"refused: {cause}")

    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"intermediate_size": 201}))
    check("model.layers.0.mlp.gate_proj.weight should be [201, 96]")
    shard = min(folder.glob("model-*"))
    shard.unlink()
    check(shard.name)
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["GPT2Model"]}))
    check("GPT2Model")


def check_llamas(root: Path) -> None:
    """Whole and sharded, tied and not, in each dtype, and with each kind of rotation."""
    check_llama(root / "llama", torch.float32, "1GB")
    check_llama(root / "llama-sharded", torch.float32, "200KB", num_key_value_heads=2)
    tied = {"tie_word_embeddings": True, "num_key_value_heads": 3}
    check_llama(root / "llama-tied-bfloat16", torch.bfloat16, "200KB", **tied)
    linear = {"rope_type": "linear", "factor": 2.0, "rope_theta": 500.0}
    biased = {"attention_bias": True, "mlp_bias": True, "head_dim": 20}
    check_llama(root / "llama-float16", torch.float16, "1GB", rope_parameters=linear, **biased)
    llama3 = linear | {"rope_type": "llama3", "original_max_position_embeddings": 64}
    llama3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    check_llama(root / "llama-3", torch.bfloat16, "1GB", rope_parameters=llama3)
    check_llama(root / "llama-mixed", torch.bfloat16, "1GB", eos_token_id=list(range(200)))
    check_refusals(root / "llama-sharded")


if __name__ == "__main__":
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        check_layers(Path(scratch))
        check_llamas(Path(scratch))
