"""The decoders that also crop. They decode the whole image, and then take a window of it."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ogive import fn
from ogive.core import checks, hashing
from ogive.fn._arguments import Data, Numbers, seed_of
from ogive.fn._operands import operand
from ogive.fn._random_crop import _range, _window
from ogive.graph import views
from ogive.graph.node import operator
from ogive.graph.run import current


@operator("decoders.image_random_crop")
def _random_crop(
    data: Data,
    /,
    *,
    random_area: Numbers = (0.08, 1.0),
    random_aspect_ratio: Numbers = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    seed: int | None = None,
) -> Data:
    """Crop from an HWC image the window that `random_resized_crop` would choose."""
    areas = _range("random_area", random_area)
    ratios = _range("random_aspect_ratio", random_aspect_ratio)
    attempts, x = checks.whole("num_attempts", num_attempts, 0, 10_000), operand(data)
    draws = hashing.uniform(current().keys(seed_of(seed)), 2 + 2 * attempts)
    start, shapes = np.zeros_like(x.shapes), x.shapes.copy()
    shapes[:, :2] = _window(x.shapes[:, :2], draws[:, 2:], areas, ratios)
    start[:, :2] = draws[:, :2] * (x.shapes - shapes + 1)[:, :2]
    return views.window(x, start, shapes)


def _decoding_before(crop: Callable[..., Any]) -> Callable[..., Any]:
    decoder = inspect.signature(fn.decoders.image).parameters

    def decode(*inputs: Any, **arguments: Any) -> Any:
        own = {name: arguments.pop(name) for name in arguments.keys() & decoder.keys()}
        return crop(fn.decoders.image(*inputs[:1], **own), *inputs[1:], **arguments)

    parameters = {**inspect.signature(crop).parameters, **decoder}
    vars(decode)["__signature__"] = inspect.Signature(list(parameters.values()))
    return decode


CROPPING = {
    "decoders.image_crop": _decoding_before(fn.crop),
    "decoders.image_random_crop": _decoding_before(_random_crop),
    "decoders.image_slice": _decoding_before(fn.slice),
}
