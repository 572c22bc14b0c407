"""The small measurements that `ogive warmup` makes, chosen to reach every plan."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ogive as og
from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.cpu import bracketing, crc16, file_reads, jobs, table_columns
from ogive.kernels.cpu.loading import key_type

COMMON = ("uint8", "float32", "float16", "bfloat16", "uint16", "float64", "int16", "int32", "int64")

_SHAPE = (1024, 512, 3)
_FEW, _MANY = [0.5], np.linspace(0.01, 0.99, 99)
_LABELS = ("int64", "int32", "int16", "int8", "uint8")
_SAFETENSORS = {"bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}


def calls(name: str, folder: Path) -> list[Callable[[], object]]:
    """Return measurements of the dtype `name`, and write the file that they read to `folder`."""
    dtype = dtypes.named(name)
    values = _noise(dtype)
    path = _saved(values, dtype, folder)
    cases: list[tuple[Any, dict[str, Any]]] = [
        (path, {"per": per, "memory": memory})
        for per in (None, 2, 0)
        for memory in ("1GiB", "4MiB")  # With little memory, the plans of several passes are used.
    ]
    if name not in _SAFETENSORS:  # NumPy has no arrays of the others.
        cases += [(values, {"per": per}) for per in (None, 2, 0)]
        cases += [
            (values[0], {}),
            (values[0], {"axis": 0}),
            (values[0], {"axis": 1}),
            (values[:8], {"axis": 0}),
            (values[::2, ::2], {}),
            (values, {"where": values > 0}),
            (list(values[:4]), {}),
        ]
        if dtype.itemsize == 2:  # The plans for these depend most on the length.
            cases += [(np.resize(values, length), {}) for length in (900_000, 1 << 23)]
    meters = [partial(_meter, values)] if name not in _SAFETENSORS else []
    usual: list[Callable[[], object]] = [partial(_measure, *case) for case in cases]
    data = path if name in _SAFETENSORS else values
    accompanied = [partial(_accompanied, data, options) for options in _weights_and_labels()]
    if name not in _SAFETENSORS:
        labels = np.arange(_SHAPE[1])[:, None] % 3
        accompanied.append(partial(_accompanied, values[:1], {"weights": labels + 1, "by": labels}))
    if dtype.itemsize > 1:  # Only brackets that hold very many keys need this kernel.
        usual.append(lambda: bracketing.tighten[key_type(dtype)])
    return [*usual, partial(_further, path), *meters, *accompanied, _compile_for_files]


def _weights_and_labels() -> list[dict[str, Any]]:
    """Return options with a weight or a label for each pixel, or for each row of pixels."""
    labels = np.random.default_rng(0).integers(0, 100, (*_SHAPE[:2], 1))
    weights = labels / 8
    return [
        {"weights": weights},
        {"weights": weights, "memory": "4MiB"},
        {"weights": weights.astype(np.float32)},
        {"weights": weights[:, :1]},
        *({"by": labels.astype(dtype)} for dtype in _LABELS),
        {"by": labels << 32},  # Labels that lie far apart are looked up in a table.
        {"by": labels[:, :1]},
        {"by": labels, "weights": weights},
        {"equal_samples": True},
    ]


def _accompanied(data: Any, options: dict[str, Any]) -> None:
    for per, q in (None, _FEW), (2, _MANY):
        og.summarize(data, per=per, quantiles=q, histogram=True, progress=False, **options)
    og.summarize(data, per=2, moments=4, cov=True, histogram=[0, 0.5, 1], progress=False, **options)


def _further(data: Any) -> None:
    og.summarize(data, per=2, cov=True, histogram=[0, 0.5, 1], progress=False)


def _meter(values: Array) -> None:
    for meter in og.Meter(quantiles=_FEW, rtol=0.01), og.Meter(quantiles=[1], max_count=1 << 40):
        meter.update(values)
        meter.update(values[0], where=values[0] > 0)
        meter.compute()
    meter = og.Meter(quantiles=_FEW, rtol=0.01)
    meter.update(values[0, :8])  # So few values are counted by another kernel.
    meter.compute()
    labels = np.random.default_rng(0).integers(0, 100, (*_SHAPE[:2], 1))
    for meter in og.Meter(quantiles=_FEW), og.Meter(quantiles=_FEW, rtol=0.01):
        meter.update(values, by=labels)
        meter.update(values[:1], by=np.arange(_SHAPE[1])[:, None])  # These need wider codes.
        meter.compute()


def _measure(data: Any, options: dict[str, Any]) -> None:
    og.summarize(data, progress=False, **options)
    og.summarize(data, moments=4, progress=False, **options)
    og.summarize(data, quantiles=_FEW, histogram=True, progress=False, **options)
    og.mad(data, progress=False, **options)
    og.trim_mean(data, 0.1, progress=False, **options)
    for q in _FEW, _MANY:
        og.quantile(data, q, progress=False, **options)


def _noise(dtype: DType) -> Array:
    random = np.random.default_rng(0)
    if dtype.numpy.kind == dtype.storage.kind == "f":
        return random.standard_normal(_SHAPE, np.float32).astype(dtype.storage)
    # For the floats that are stored as integers, these are the bits of finite values.
    end = dtype.largest or (2 if dtype is dtypes.BOOL else np.iinfo(dtype.storage).max)
    return random.integers(0, end, _SHAPE, dtype.storage)


def _saved(values: Array, dtype: DType, folder: Path) -> Path:
    if dtype.name not in _SAFETENSORS:
        np.save(path := folder / f"{dtype}.npy", values)
        return path
    entry = {"dtype": _SAFETENSORS[dtype.name], "shape": _SHAPE, "data_offsets": [0, values.nbytes]}
    header = json.dumps({"values": entry}).encode()
    path = folder / f"{dtype}.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + values.tobytes())
    return path


def _compile_for_files() -> None:
    """Compile the kernels that read files and run pipelines, which serve every dtype.

    Running them would take libraries that may be missing, such as pyarrow.
    """
    kernels: list[Kernel[..., Any]] = [
        table_columns.join, crc16.crc16, jobs.run_job,
        file_reads.read_whole_files, file_reads.find_sizes, file_reads.read_files,
    ]  # fmt: skip
    for kernel in kernels:
        kernel[None]
