"""Pruning beside `torch.nn.utils.prune`, and the memory that `ogive prune` takes."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn.utils import prune as torch_prune

import ogive.torch
from benchmarks.timing import THREADS, Case

AMOUNT = 0.9
_BLOCK = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]
"""The linear weights of each of distilgpt2's six blocks."""
_WORK = "prune 42M float32 weights of distilgpt2's shapes by 90%"
Tensors = dict[str, torch.Tensor]


def _weights(first: int = 0) -> Tensors:
    random = torch.Generator().manual_seed(first)
    return {
        f"h.{block}.{i}.weight": torch.randn(shape, generator=random).mul_(0.05 + 0.03 * i)
        for block in range(first, first + 6)
        for i, shape in enumerate(_BLOCK)
    }


def _by_torch(weights: Tensors) -> list[torch.nn.Module]:
    """Return modules that hold the pruned weights. The originals stay as they are."""
    modules = [torch.nn.Module() for _ in weights]
    for module, weight in zip(modules, weights.values(), strict=True):
        module.weight = torch.nn.Parameter(weight)
    pairs = [(module, "weight") for module in modules]
    torch_prune.global_unstructured(pairs, torch_prune.L1Unstructured, amount=AMOUNT)
    return modules


def _two_of_four_by_torch(weights: Tensors) -> Tensors:
    masks = {}
    for name, weight in weights.items():
        groups = weight.view(-1, 4)
        largest = groups.abs().topk(2, dim=1, sorted=False).indices
        stays = torch.zeros_like(groups, dtype=torch.bool).scatter_(1, largest, True)
        groups.mul_(stays)
        masks[name] = stays.view(weight.shape)
    return masks


def cases() -> Iterator[Case]:
    weights = _weights()
    scratch = {name: weight.clone() for name, weight in weights.items()}

    def by_ogive() -> Tensors:
        for name, weight in weights.items():  # It works in place, so its time includes this.
            scratch[name].copy_(weight)
        return ogive.torch.prune(scratch, AMOUNT)

    def check(masks: Tensors) -> None:
        before, after, stays = (
            np.concatenate([x[name].numpy().ravel() for name in weights])
            for x in (weights, scratch, masks)
        )
        assert np.count_nonzero(~stays) == round(AMOUNT * stays.size)
        assert np.abs(before[~stays]).max() <= np.abs(before[stays]).min()
        assert np.array_equal(after, before * stays)

    yield Case(_WORK, by_ogive, {"torch": lambda: _by_torch(weights)}, check)

    def restored() -> Tensors:
        """Both sides work in place, so the time of each includes this."""
        return {name: scratch[name].copy_(weight) for name, weight in weights.items()}

    def check_pattern(masks: Tensors) -> None:
        for name, weight in weights.items():
            order = weight.view(-1, 4).abs().argsort(dim=1, stable=True)
            stays = (order.argsort(dim=1) >= 2).view(weight.shape)
            assert torch.equal(masks[name], stays)
            assert torch.equal(scratch[name], weight * stays)

    yield Case(
        "prune the same weights to 2:4",
        lambda: ogive.torch.prune(restored(), pattern="2:4", input_axis=1),
        {"torch `topk` and `scatter_`": lambda: _two_of_four_by_torch(restored())},
        check_pattern,
    )


def _resident(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def _print_extra(who: str) -> None:
    """Print how far one call raises the resident size, its result included."""
    torch.set_num_threads(THREADS)
    call = _by_torch if who == "torch" else lambda x: ogive.torch.prune(x, AMOUNT)
    call({"weight": torch.randn(1024, 2048)})  # Loads the code.
    weights = _weights()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak.
    before = _resident("VmRSS")
    call(weights)
    print(_resident("VmHWM") - before)


_COMMAND = """
import sys
from ogive.cli.app import run
assert run(sys.argv[1:]) == 0
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10)
"""


def _output(*arguments: object) -> list[str]:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1]).splitlines()


def _command_row(shards: int) -> str:
    with tempfile.TemporaryDirectory(prefix="ogive-") as folder:
        (model := Path(folder, "model")).mkdir()
        for i in range(shards):
            save_file(_weights(6 * i), model / f"model-{i + 1:05}-of-{shards:05}.safetensors")
        size = sum(file.stat().st_size for file in model.iterdir())
        call = "-c", _COMMAND, "prune", model, "--amount", AMOUNT
        _output(*call, "--dry-run")  # A first run may compile.
        *_, total, peak = _output(*call, "-o", Path(folder, "pruned"))
    assert total.endswith(f"{AMOUNT:.2%}")
    work = f"`ogive prune` of a {size / 1e6:,.0f} MB checkpoint: the whole process"
    return f"| {work} | {int(peak) / 1e6:,.0f} MB | |"


def memory() -> str:
    """Return a table of peak resident sizes, each measured in a process of its own."""
    ours, theirs = (int(_output("-m", __name__, who)[-1]) / 1e6 for who in ("ogive", "torch"))
    lines = [
        "| Peak memory | ogive | torch |",
        "|---|---:|---:|",
        f"| {_WORK}: beyond the weights, masks included | {ours:,.0f} MB | {theirs:,.0f} MB |",
        *map(_command_row, (1, 12)),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    _print_extra(sys.argv[1])
