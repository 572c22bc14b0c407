"""Statistics on a GPU, beside torch. A time runs from the call until the device is idle again."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

import ogive as og
from benchmarks.timing import Call, Case, Row, measure

SIZE = 1 << 28
PERCENTILES = np.arange(1, 100) / 100


def timed(case: Case) -> Row:
    def waiting(call: Call) -> Call:
        return lambda: (call(), torch.cuda.synchronize())[0]

    peers = {name: waiting(call) for name, call in case.peers.items()}
    for call in peers.values():
        call()  # torch loads its kernels on first use.
    limit = case.limit and waiting(case.limit)
    case = replace(case, ogive=waiting(case.ogive), peers=peers, limit=limit)
    return measure(case, 25, 0.3, _extra_bytes)


def _extra_bytes(call: Call) -> int:
    torch.cuda.reset_peak_memory_stats()
    result = call()
    extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    del result
    return extra


def machine() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "triton", "llvmlite"))
    return f"{torch.cuda.get_device_name()}, Python {platform.python_version()}, {packages}."


def _normal(*shape: int, dtype: Any = torch.float32) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def _equals(expected: torch.Tensor) -> Callable[[Any], None]:
    return lambda found: torch.testing.assert_close(found, expected, rtol=0, atol=0)


def _median(work: str, x: torch.Tensor) -> Case:
    k = (len(x) + 1) // 2
    peers = {
        "`torch.median`": x.median,
        "`kthvalue`": lambda: x.kthvalue(k),
        "`topk`": lambda: x.topk(k, largest=False, sorted=False).values.max(),
        "`sort`": lambda: x.sort().values[k - 1],
    }
    ours = partial(og.median, x, method="lower")
    return Case(work, ours, peers, _equals(x.sort().values[k - 1].clone()), x.max, x.nbytes)


def _pruning() -> Case:
    sizes = np.random.default_rng(0).dirichlet(np.full(300, 2.0)) * 10**9 // 1024
    scales = np.geomspace(0.005, 0.08, 300)
    weights = [
        _normal(int(n), 1024, dtype=torch.bfloat16) * s for n, s in zip(sizes, scales, strict=True)
    ]
    whole = torch.cat([w.flatten() for w in weights])
    above = len(whole) - int(0.9 * (len(whole) - 1))

    def magnitudes() -> torch.Tensor:
        return torch.cat([w.flatten() for w in weights]).abs_()

    peers = {
        "`cat` and `topk`": lambda: magnitudes().topk(above, sorted=False).values.min(),
        "`cat` and `kthvalue`": lambda: magnitudes().kthvalue(len(whole) - above + 1),
    }
    return Case(
        "magnitude quantile 0.9 of 10^9 bfloat16 in 300 tensors",
        partial(og.quantile, weights, 0.9, abs=True, method="lower"),
        *(peers, _equals(peers["`cat` and `topk`"]()), whole.max, whole.nbytes),
    )


def _moments(work: str, x: torch.Tensor, per: int | None = None) -> Case:
    others = [axis for axis in range(x.ndim) if axis != per]

    def theirs(x: torch.Tensor = x) -> tuple[torch.Tensor, ...]:
        ends = x.aminmax() if per is None else (x.amin(others), x.amax(others))
        return *ends, *torch.std_mean(
            x if x.is_floating_point() else x.float(), others, correction=0
        )

    def check(stats: og.Stats) -> None:
        expected = [part.cpu().numpy() for part in theirs(x.double())]
        np.testing.assert_allclose(
            [stats.min, stats.max, stats.std, stats.mean], expected, 1e-10, 1e-13
        )

    name = "`aminmax` and `std_mean`" if per is None else "`amin`, `amax` and `std_mean`"
    return Case(work, partial(og.summarize, x, per=per), {name: theirs}, check, x.max, x.nbytes)


def headline() -> Iterator[Case]:
    yield _median("median of 2^28 float32", _normal(SIZE))
    yield _pruning()
    yield _moments("min, max, mean, std of 2^28 float32", _normal(SIZE))


def _along(shape: tuple[int, int], axis: int) -> Case:
    x = _normal(*shape)
    return Case(
        f"median of {shape} along axis {axis}",
        partial(og.median, x, axis, method="lower"),
        {"`torch.median`": partial(x.median, axis)},
        *(_equals(x.median(axis).values), x.max, x.nbytes),
    )


def _percentiles(work: str, x: torch.Tensor) -> Case:
    ranks = torch.from_numpy((PERCENTILES * (x.shape[-1] - 1)).astype(np.int64)).cuda()

    def theirs() -> torch.Tensor:
        return x.sort().values[..., ranks].movedim(-1, 0)

    ours = partial(og.quantile, x, PERCENTILES, -1, method="lower")
    return Case(work, ours, {"`sort`": theirs}, _equals(theirs()), x.max, x.nbytes)


def _updates() -> Case:
    x, meter = _normal(8, 512, 768, dtype=torch.bfloat16), og.Meter(per=2)

    def check(_: None) -> None:
        np.testing.assert_allclose(meter.compute().mean, x.double().mean((0, 1)).cpu(), 0, 1e-13)

    peers = {
        "`amin`, `amax` and `std_mean`": lambda: (
            x.amin((0, 1)),
            x.amax((0, 1)),
            torch.std_mean(x, (0, 1)),
        )
    }
    return Case(
        "`Meter.update` of (8, 512, 768) bfloat16 by feature",
        partial(meter.update, x),
        peers,
        check,
    )


def others() -> Iterator[Case]:
    yield _median("median of 2^28 float32, half of them zeros", _normal(SIZE).relu_())
    yield _median("median of 2^28 sorted float32", _normal(SIZE).sort().values)
    yield _median("median of 2^20 float32", _normal(1 << 20))
    yield _median("median of 1,000 float32", _normal(1000))
    for shape in (1 << 21, 32), (1 << 16, 1024), (1 << 13, 1 << 13), (512, 1 << 17):
        yield _along(shape, 1)
    for shape in (9, 1 << 23), (1024, 1 << 16), (1 << 17, 512):
        yield _along(shape, 0)
    yield _percentiles("99 percentiles of 2^28 float32", _normal(SIZE))
    yield _percentiles("99 percentiles of 2^28 bfloat16", _normal(SIZE, dtype=torch.bfloat16))
    yield _percentiles("99 percentiles of each row of (65536, 1024)", _normal(1 << 16, 1024))
    yield _moments("moments of 2^29 bfloat16", _normal(2 * SIZE, dtype=torch.bfloat16))
    yield _moments("moments of (1024, 64, 56, 56) float32 by channel", _normal(1024, 64, 56, 56), 1)
    yield _moments("moments of (262144, 768) float32 by column", _normal(1 << 18, 768), 1)
    pixels = torch.randint(0, 256, (1024, 256, 256, 3), dtype=torch.uint8, device="cuda")
    yield _moments("moments of (1024, 256, 256, 3) uint8 by channel", pixels, 3)
    yield _updates()
