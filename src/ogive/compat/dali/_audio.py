"""`audio_resample`, which in DALI believes the `in_rate` that it is given."""

import inspect
from functools import wraps
from typing import Any

from ogive import fn
from ogive.fn._arguments import Data
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator

_resample = inspect.unwrap(fn.audio_resample)


@operator()
@wraps(_resample)
def audio_resample(data: Data, /, **arguments: Any) -> Data:
    if isinstance(data, Lazy) and "in_rate" in arguments:
        data = data._replace(meaning=data.meaning._replace(rates=None))
    return _resample(data, **arguments)
