"""Checking `where`, `weights` and `by` when they are arrays: one for all the data, or one each."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import is_array, locate
from ogive.core.axes import Axes
from ogive.core.companions import NO_COMPANIONS, Companions, Labels
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.messages import argument
from ogive.inputs.libraries import library_of
from ogive.inputs.masks import listed_masks, lists_masks, mask_of


def companions_of(where: Any, weights: Any = None, by: Any = None) -> Companions:
    """Check those of one array."""
    if where is weights is by is None:
        return NO_COMPANIONS
    _check_are_no_names(where, weights, by)
    return Companions(mask_of(where), weights_of(weights), _labels_of(by))


def companions_for(where: Any, weights: Any, by: Any, keys: Sequence[Any]) -> list[Companions]:
    """Return those of each entry of a collection, or a list of one if all share them."""
    _check_are_no_names(where, weights, by)
    masks = [mask_of(mask) for mask in listed_masks(where, keys)]
    factors = [weights_of(x) for x in listed("weights", weights, keys)]
    labels = [_labels_of(x) for x in listed("by", by, keys)]
    if weights is not None:
        factors = [np.ones(()) if x is None else x for x in factors]
    if by is not None and (lacking := [i for i, x in enumerate(labels) if x is None]):
        raise ArgumentError(argument("by") + f" is None for entry {keys[lacking[0]]!r}; label it")
    return [
        Companions(masks[i % len(masks)], factors[i % len(factors)], labels[i % len(labels)])
        for i in range(max(len(masks), len(factors), len(labels)))
    ]


def lists_arrays(given: Any) -> bool:
    """Tell whether `weights` or `by` has an array for each entry, rather than being one array."""
    if isinstance(given, Labels) or not isinstance(given, list | tuple):
        return isinstance(given, Mapping)
    first = next((x for x in given if x is not None), None)
    return isinstance(first, list | tuple) or (is_array(first) and not np.isscalar(first))


def check_flat_lists(given: Mapping[str, Any], samples: int) -> None:
    """A list of numbers is one array, though it may look like an entry for each sample."""
    for keyword, own in given.items():
        if not isinstance(own, list | tuple) or isinstance(own, Labels):
            continue
        if not own and keyword == "by":
            raise ArgumentError(argument("by") + " is empty; give None to measure without groups")
        is_flat = not (lists_masks(own) if keyword == "where" else lists_arrays(own))
        if is_flat and len(own) == samples > 1:
            from ogive.sources.faults import note

            note(
                argument(keyword) + f" is a list of {samples} values, so it is one array that is "
                "broadcast against every sample; to give each sample one, pass a dict by name"
            )


def listed(keyword: str, given: Any, keys: Sequence[Any]) -> list[Any]:
    """Return `weights` or `by` as given for each entry, or a list of one if all share it."""
    if not lists_arrays(given):
        return [given]
    if isinstance(given, Mapping):
        if missing := [key for key in keys if key not in given]:
            raise ArgumentError(
                argument(keyword) + f" has nothing for entry {missing[0]!r}; add it"
            )
        return [given[key] for key in keys]
    if len(given) != len(keys):
        raise ArgumentError(
            argument(keyword) + f" has {len(given)} arrays for {len(keys)} arrays of data; "
            "give one each, or one for all"
        )
    return list(given)


def _check_are_no_names(where: Any, weights: Any, by: Any) -> None:
    for keyword, given in ("where", where), ("weights", weights), ("by", by):
        if isinstance(given, getattr(sys.modules.get("ogive.sources.dataset"), "Dataset", ())):
            raise ArgumentTypeError(
                argument(keyword) + " is a Dataset of files, but the data is not; give an array"
            )
        if isinstance(given, str | os.PathLike):
            from ogive.sources.urls import shown

            raise ArgumentTypeError(
                argument(keyword, shown(os.fspath(given)))
                + " names a column or a file, but the data is no table and no file; give an array"
            )


def weights_of(weights: Any) -> Array | None:
    """Return one array of weights. Masked or null ones become 0, which leaves their values out."""
    if weights is None:
        return None
    if type(weights) is not np.ndarray and library_of(weights):
        from ogive.inputs.labelled.unwrap import load, unwrap

        weights = load(unwrap(weights, "weights").array, "weights")
    values, dtype, hidden = locate(weights, "weights")
    if isinstance(values, DeviceArray):
        return values
    values = dtypes.to_numpy(values, dtype)
    return values if hidden is None else np.where(hidden, values.dtype.type(0), values)


def _labels_of(by: Any) -> Labels | None:
    if by is None:
        return None
    from ogive.inputs.labels import labels_of

    return labels_of(by)


def downloaded(array: Any) -> Any:
    """Return a checked mask, weights or codes as a NumPy array, even if they lie on a GPU."""
    if not isinstance(array, DeviceArray):
        return np.asarray(array)
    # NumPy lacks some of torch's narrow floats, all of which float32 holds.
    tensor = array.ready()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return download(tensor.float() if is_narrow else tensor)


def on_host(companions: Companions) -> Companions:
    """Return the companions of data that is read on the host, such as files."""
    if companions is NO_COMPANIONS:
        return companions
    where, weights, labels = companions
    where, weights = (None if x is None else downloaded(x) for x in (where, weights))
    if labels is not None and isinstance(labels.codes, DeviceArray):
        codes = downloaded(labels.codes)
        labels = labels._replace(codes=codes.view(np.uint8) if codes.dtype == bool else codes)
    return Companions(where, weights, labels)


def spread(companions: Companions, shape: tuple[int, ...], axes: Axes, name: str) -> Companions:
    """Return the companions in the shape of their array, which is called `name`.

    As in NumPy, weights with one axis lie along the one axis that is reduced. So do labels.
    """
    where, weights, labels = companions
    if where is not None:
        where = broadcast(where, shape, name)
    if weights is not None:
        weights = broadcast(_along(weights, shape, axes), shape, name, "weights")
    if labels is not None:
        codes = broadcast(_along(labels.codes, shape, axes), shape, name, "by")
        labels = Labels(codes, labels.codebook)
    return Companions(where, weights, labels)


def axis_along(own: tuple[int, ...], shape: tuple[int, ...], axes: Axes) -> int | None:
    """Return the axis of the data along which weights or labels of the shape `own` lie, if any."""
    if not (axes.reduces and 0 < len(own) == len(axes.named) < len(shape)):
        return None
    reduced = [axis % len(shape) for axis in axes.named]
    if own != tuple(shape[axis] for axis in reduced):
        return None
    if len(own) == 1:
        return reduced[0]
    # NumPy would lay them along the reduced axes, and broadcasting along the last ones.
    last = range(len(shape) - len(own), len(shape))
    if any(size > 1 and a != b for size, a, b in zip(own, reduced, last, strict=True)) and all(
        size in (1, shape[axis]) for size, axis in zip(own, last, strict=True)
    ):
        raise ArgumentError(
            f"weights or labels of the shape {own} could lie along "
            + argument("axis", axes.named)
            + f", or along the last axes of {shape}; give them all {len(shape)} axes, with a "
            "length of 1 along those that repeat them"
        )
    return None


def _along(array: Any, shape: tuple[int, ...], axes: Axes) -> Any:
    if (axis := axis_along(array.shape, shape, axes)) is None:
        return array
    return array[(slice(None), *[None] * (len(shape) - 1 - axis))]


def broadcast(array: Any, shape: tuple[int, ...], name: str, keyword: str = "where") -> Any:
    if array.shape == shape:
        return array
    try:
        if isinstance(array, DeviceArray):
            return array.broadcast_to(shape)
        return np.broadcast_to(array, shape)
    except ValueError:
        rest = len(shape) - len(array.shape)
        leads = rest > 0 and array.shape == shape[:-rest]
        remedy = f"; for its leading axes, give {keyword}[...{', None' * rest}]" if leads else ""
        raise ArgumentError(
            argument(keyword) + f" has shape {array.shape}, which does not broadcast to {shape}, "
            f"that of {name}{remedy}"
        ) from None
