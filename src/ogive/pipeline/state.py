"""Saving and loading a pipeline's state, as plain values that JSON and `torch.save` can store."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ogive.core import checks
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError
from ogive.graph.feed import Feed, PipelineStep

FORMAT = 3
"""Format 2 adds an optional `salt`, and for a source its `owner` and how far an iterable was read.

Format 3 adds `batches` for a reader, which are the sizes of its batch sampler's batches.
"""


def encode(step: PipelineStep, feeds: Sequence[Feed], skipped: Sequence[str]) -> dict[str, Any]:
    """Return the state at `step`. It is written in the earliest format that has its fields."""
    sources = [{"operator": feed.name, **feed.state(step)} for feed in feeds]
    salt = {"salt": step.salt} if step.salt and step.position else {}
    fields = {name for part in (salt, *sources) for name in part}
    return {
        "format": 3 if "batches" in fields else 2 if fields & {"salt", "owner"} else 1,
        "seed": step.seed,
        "epoch": step.epoch,
        "position": step.position,
        "iteration": step.iteration,
        "sources": sources,
        "skipped": list(skipped),
        **salt,
    }


def decode(
    state: Mapping[str, Any], like: PipelineStep, feeds: Sequence[Feed]
) -> tuple[PipelineStep, list[str], list[Callable[[], None]]]:
    """Validate a state without applying it.

    Return its step, its skipped files, and for each source a function that restores it.
    """
    if not isinstance(state, Mapping):
        raise ArgumentTypeError(
            f"the state is a dict from state_dict, not a {type(state).__name__}"
        )
    try:
        checks.not_newer(checks.whole("format", state["format"], 1), FORMAT)
        place: Any = {
            key: checks.whole(key, state[key], 0) for key in ("epoch", "position", "iteration")
        }
        salt = checks.whole("salt", state.get("salt", 0), 0)
        step = like._replace(seed=checks.seed(state["seed"]), salt=salt, **place)
        saved, own = [x["operator"] for x in state["sources"]], [feed.name for feed in feeds]
        if saved != own:
            raise ArgumentError(f"the state is for the sources {saved}, but the pipeline has {own}")
        restorers = [
            feed.restorer(step, x) for feed, x in zip(feeds, state["sources"], strict=True)
        ]
        return step, [str(path) for path in state["skipped"]], restorers
    except OgiveError:
        raise
    except (KeyError, TypeError) as error:
        raise ArgumentError(f"this is not the whole state of a pipeline ({error!r})") from None
