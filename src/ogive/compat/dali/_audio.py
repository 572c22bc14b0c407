"""DALI's audio operators, which use the sample rate they are given without checking it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from ogive.fn._arguments import Data
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator


def overriding_rate(native: Callable[..., Any], rate: str) -> Callable[..., Any]:
    """Wrap an operator so that its argument `rate` overrides the rate that the audio carries."""
    lower = inspect.unwrap(native)

    @wraps(lower)
    def lenient(data: Data, /, **arguments: Any) -> Data:
        if isinstance(data, Lazy) and rate in arguments:
            data = data._replace(info=data.info._replace(rates=None))
        return lower(data, **arguments)

    return operator()(lenient)
