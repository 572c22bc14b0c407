"""Checkpoints that `torch.save` wrote: their tensors, by dotted names."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.messages import argument
from ogive.sources.faults import unmeasurable
from ogive.sources.filesystem import Stamp, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.raw import ArraySample, Header, RawSample, fill
from ogive.sources.sample import Role, Slab
from ogive.sources.shards import owned
from ogive.sources.storages import load, torch

_WEIGHTS = ("state_dict", "model_state_dict", "model_state", "model", "module", "net")


class _Held(ArraySample):
    """A tensor that is not one contiguous range of its file, and so is kept in memory."""

    def __init__(
        self, name: str, path: str, header: Header, values: Array, options: Options
    ) -> None:
        super().__init__(name, path, header, options)
        self._values = values

    def load(self) -> Slab:
        return self.header.slab(self._values.copy(), self.header.whole(), self.nodata)


def entries(file: File, options: Options) -> Iterator[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = stamp_of(options.fs, file.path, stream)
        saved, locate = load(options.fs, file.path, stream)
    if isinstance(saved, torch.Tensor):
        saved = {os.path.splitext(os.path.basename(file.path))[0]: saved}
    found = _tensors(saved)
    offsets = locate(
        [tensor.untyped_storage() for _, tensor, _ in found if not _why_unmeasurable(tensor)]
    )
    kept = owned(file, {name: name for name, _, _ in found})
    for name, tensor, extra in found:
        if name not in kept:
            continue
        if reason := _why_unmeasurable(tensor):
            yield Unmeasurable(name, file.path, reason)
            continue
        sample = _sample(name, file.path, stamp, tensor, offsets, options)
        view = tensor.data_ptr() or name, sample.dtype, sample.shape, tensor.stride()
        sample.role = Role((file.path, view), extra=extra)
        yield sample


def _tensors(saved: Any) -> list[tuple[str, Any, bool]]:
    """Return each tensor with its name, and whether it is training state and not a weight."""
    for key in _WEIGHTS if isinstance(saved, dict) else ():
        seen = {id(saved)}
        if isinstance(saved.get(key), dict) and (own := list(_below(saved[key], key, False, seen))):
            rest = {name: each for name, each in saved.items() if name != key}
            return own + list(_below(rest, "", True, seen))
    return list(_below(saved, "", False, set()))


def _below(node: Any, name: str, extra: bool, seen: set[int]) -> Iterator[tuple[str, Any, bool]]:
    """Yield the tensors in nested dicts, lists and tuples, under dotted names."""
    if isinstance(node, torch.Tensor):
        yield name, node, extra
    elif isinstance(node, dict | list | tuple) and id(node) not in seen:
        seen.add(id(node))
        extra |= isinstance(node, dict) and {"state", "param_groups"} <= node.keys()
        for key, each in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _below(each, f"{name}.{key}" if name else str(key), extra, seen)


def _why_unmeasurable(tensor: Any) -> str | None:
    """Return why a tensor cannot be measured, or None for a plain array of real numbers."""
    if tensor.is_meta:
        return "a tensor of the meta device, which has no values; " + argument("exclude") + " it"
    if tensor.layout != torch.strided or tensor.is_nested:
        return "a sparse or nested tensor, which must be made dense; " + argument("exclude") + " it"
    if (name := str(tensor.dtype).removeprefix("torch.")) not in dtypes.ALL:
        return unmeasurable(f"{name} values")
    return None


def _sample(
    name: str, path: str, stamp: Stamp, tensor: Any, offsets: dict[int, int], options: Options
) -> RawSample | _Held:
    """Return a sample that reads a tensor from its file if possible, or else holds a copy."""
    dtype, shape = dtypes.named(str(tensor.dtype).removeprefix("torch.")), tuple(tensor.shape)
    order = None
    if not tensor.is_contiguous():
        order = tuple(sorted(range(len(shape)), key=lambda axis: -tensor.stride(axis)))
    start = offsets.get(tensor.untyped_storage().data_ptr())
    dense = order is None or tensor.permute(order).is_contiguous()
    if start is not None:
        start += tensor.storage_offset() * dtype.itemsize
        if dense and not tensor.is_neg():
            header = Header(dtype, dtype.storage.newbyteorder("<"), shape, order)
            return RawSample(name, path, stamp, start, header, options)
        last = sum((size - 1) * step for size, step in zip(shape, tensor.stride(), strict=True))
        span = np.empty((last + 1) * dtype.itemsize, np.uint8)
        with options.fs.open(path) as stream:
            stream.seek(start)
            fill(stream, span)
        view = torch.from_numpy(span).view(tensor.dtype).as_strided(shape, tensor.stride())
        tensor = -view if tensor.is_neg() else view
    packed = tensor.detach().resolve_neg().clone(memory_format=torch.contiguous_format)
    values = packed.as_strided([packed.numel()], [1]).view(torch.uint8).numpy()
    return _Held(name, path, Header(dtype, dtype.storage, shape), values, options)
