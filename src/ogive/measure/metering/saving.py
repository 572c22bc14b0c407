"""The state of a meter, as `state_dict`, pickles and saved files hold it."""

from collections.abc import Mapping
from typing import Any

from ogive.core.errors import OgiveError
from ogive.measure.metering.merging import absorb, dump_of
from ogive.measure.metering.reducer import StreamingReducer
from ogive.measure.metering.settings import OPTIONAL, check_alike, settings_of
from ogive.stats.accumulators import saved


def state_of(reducer: StreamingReducer) -> dict[str, Any]:
    """Return the state with arrays, and iterators that read them. The meter's lock must be held."""
    data, defaults = dump_of(reducer), OPTIONAL.items()
    settings = dict(item for item in settings_of(reducer).items() if item not in defaults)
    has, number = {*settings, *(data or ())}, saved.PLAIN_FORMAT
    if "files" in has:
        number = saved.FORMAT
    elif has & {"equal_samples", "weighted", "groups"}:
        number = saved.WEIGHTED_FORMAT
    return {"format": number, "settings": settings, "data": data}


def restored(old: StreamingReducer, state: Mapping[str, Any]) -> StreamingReducer:
    """Return a reducer with the data of `state`, to replace `old`, which is left as it is."""
    new = StreamingReducer(old.axes, old.retention, old.equal_samples)
    try:
        check_alike(old, state["settings"], "the state")
        if state["data"] is not None:
            with old.retention.budget.without(old.stores):
                absorb(new, state["data"])
    except OgiveError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise saved.damaged(repr(error)) from error
    return new
