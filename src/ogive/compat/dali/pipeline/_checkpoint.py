"""Checkpoints: a native pipeline's `state_dict` and an iterator's state, as JSON text."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ogive.core import checks
from ogive.core.errors import ArgumentError
from ogive.pipeline.pipeline import Pipeline

FORMAT = 1


def saved(pipeline: Pipeline, iterator: Mapping[str, Any] | None) -> bytes:
    """Return the checkpoint after the last batch that `pipeline` has returned."""
    state = pipeline.state_dict()
    with suppress(TypeError, ValueError):
        # JSON would turn a source's tuples into lists, and its keys into strings.
        if json.loads(json.dumps(state)) == state:
            return json.dumps({"format": FORMAT, "pipeline": state, "iterator": iterator}).encode()
    raise ArgumentError(
        "a source's state_dict does not fit in JSON; "
        "let it give only numbers, strings, lists, and dicts whose keys are strings"
    )


def restore(pipeline: Pipeline, checkpoint: Any) -> Any:
    """Move `pipeline` to a checkpoint, and return the iterator's state that it holds, or None."""
    try:
        found = json.loads(checkpoint)
        checks.not_newer(checks.whole("format", found["format"], 1), FORMAT)
        state, iterator = found["pipeline"], found["iterator"]
    except ArgumentError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError):
        raise ArgumentError(
            f"{checkpoint!r:.40} is not a checkpoint; give what checkpoint() returned, or the "
            "contents of its file (the checkpoints of DALI itself cannot be read)"
        ) from None
    pipeline.load_state_dict(state)
    return iterator
