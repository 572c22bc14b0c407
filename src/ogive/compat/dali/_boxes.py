"""What DALI's box operators need beyond those of `ogive.fn`."""

from collections.abc import Callable
from typing import Any

from ogive import fn
from ogive.compat.dali._errors import Refused
from ogive.core.errors import OgiveError
from ogive.fn._arguments import Data


def ssd_random_crop(
    image: Data, boxes: Data, labels: Data, /, *, num_attempts: int = 1, seed: int | None = None
) -> tuple[Data, Data, Data]:
    """Crop an HWC image with its boxes and labels, by the rules of the SSD paper.

    DALI has deprecated it in favour of `random_bbox_crop`.
    """
    anchor, shape, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1],
        aspect_ratio=[0.5, 2],
        num_attempts=num_attempts,
        seed=seed,
    )
    cropped = fn.slice(image, anchor, shape, axes=[1, 0], out_of_bounds_policy="trim_to_shape")
    return cropped, boxes, labels


def failing_at_once(call: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an operator so that a wrong argument raises when it is called, and not when it runs.

    An error can wait only if the arguments tell the number of outputs, and optional labels add one.
    """

    def checked(*inputs: Any, **arguments: Any) -> Any:
        try:
            return call(*inputs, **arguments)
        except OgiveError as error:
            raise Refused(str(error)) from None

    return checked
