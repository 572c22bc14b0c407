"""Arrow columns as labels, and the parts of dates that a name such as "time.month" asks for."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.companions import Codebook, Labels
from ogive.core.errors import DataError, DTypeError
from ogive.core.messages import argument
from ogive.sources.tables import arrow
from ogive.sources.tables.date_parts import SEASON_OF_MONTH, no_dates

_FUNCTIONS = {
    "year": "year",
    "month": "month",
    "day": "day",
    "hour": "hour",
    "dayofweek": "day_of_week",
    "dayofyear": "day_of_year",
    "quarter": "quarter",
    "season": "month",
}
"""For each part of a date, the Arrow function behind it. As in xarray, Monday is day 0."""
_OF_BOOLEANS = Codebook(names=(False, True), missing=2)
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"


def labels_in(
    array: Any, what: str, part: str | None = None, known: dict[str, Any] | None = None
) -> Labels:
    """Return the labels in an Arrow array or chunked array, or one of `DATE_PARTS` of them.

    Nulls are missing labels, and times with a zone are read on its clock. Errors call the array
    `what`, such as "the column 'city'". If a column is read in batches, `known` saves converting a
    dictionary that they share again.
    """
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_run_end_encoded(array.type):
        array = pc.run_end_decode(array)
    if isinstance(array, pa.DictionaryArray) and array.dictionary.null_count:
        array = array.dictionary_decode()
    if array.null_count == len(array):  # Writers give a blank column any type.
        return Labels(np.broadcast_to(np.int8(0), len(array)), Codebook(names=(), missing=0))
    if isinstance(array, pa.ExtensionArray):
        array = _beneath_extension(array, what)
    if part is not None:
        return _date_part(_on_the_clock(arrow.plain(array), what), what, part)
    if pa.types.is_decimal(array.type) and not array.type.scale:
        array = _as_integers(array, what)
    if pa.types.is_boolean(array.type):
        return Labels(arrow.values_of(array.cast(pa.uint8()).fill_null(2)), _OF_BOOLEANS)
    if pa.types.is_integer(array.type):
        if not array.null_count:
            return Labels(arrow.values_of(array))
        spare = int(np.iinfo(arrow.DTYPES[array.type.id].storage).max)
        if pc.max(array).as_py() < spare:
            filled = array.fill_null(pa.scalar(spare, array.type))
            return Labels(arrow.values_of(filled), Codebook(missing=spare))
    _check_type(arrow.stored(array.type), what)
    if not isinstance(array, pa.DictionaryArray):
        array = array.dictionary_encode()
    known, indices = {} if known is None else known, array.indices
    if what not in known or not array.dictionary.equals(known[what][0]):
        known[what] = array.dictionary, Codebook(names=_names(array.dictionary, what), missing=-1)
    if indices.null_count or pa.types.is_unsigned_integer(indices.type):
        indices = indices.cast(pa.int32()).fill_null(-1)
    return Labels(arrow.values_of(indices), known[what][1])


def as_dates(text: Any) -> Any | None:
    """Parse ISO dates or times, or return None. An offset from UTC is left out."""
    text = arrow.plain(text).cast(pa.large_string())
    for kind in pa.date32(), pa.timestamp("us"), pa.timestamp("ns"):
        with suppress(pa.ArrowInvalid):
            text.drop_null()[:1].cast(kind)  # A cast that fails is slow.
            return text.cast(kind)
    if pc.match_substring_regex(text, _OFFSET).true_count:
        return as_dates(pc.replace_substring_regex(text, _OFFSET, r"\1"))
    return None


def _check_type(kind: Any, what: str) -> None:
    types = pa.types
    if not (types.is_integer(kind) or types.is_boolean(kind) or _is_date(kind) or _is_text(kind)):
        raise _unusable(what, kind, types.is_floating(kind) or types.is_decimal(kind))


def _is_date(kind: Any) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def _is_text(kind: Any) -> bool:
    return arrow.is_text(kind) or kind in arrow.BINARY


def _unusable(what: str, kind: object, numbers: bool = False) -> DTypeError:
    remedy = "convert whole numbers to integers, and put other numbers in bins"
    return DTypeError(
        argument("by") + f" names {what}, which holds {kind}, but labels are integers, booleans, "
        f"text or dates; {remedy if numbers else 'convert it to one of those'}"
    )


def _beneath_extension(array: Any, what: str) -> Any:
    if (name := array.type.extension_name) == "arrow.bool8":
        return array.storage.cast(pa.bool_())
    if name == "pandas.period":  # Its integers count periods since 1970.
        raise _unusable(what, "pandas periods")
    return array.storage


def _as_integers(decimals: Any, what: str) -> Any:
    try:
        return decimals.cast(pa.int64())
    except pa.ArrowInvalid:
        raise _unusable(what, "integers of more than 64 bits") from None


def _names(dictionary: Any, what: str) -> list[Any]:
    if _is_date(dictionary.type):
        return list(_on_the_clock(dictionary, what).to_numpy(zero_copy_only=False))
    names: list[Any] = dictionary.to_pylist()
    if dictionary.type in arrow.BINARY:
        return [name.decode(errors="backslashreplace") for name in names]
    return names


def _on_the_clock(dates: Any, what: str) -> Any:
    """Return times that have a zone as the clocks there show them."""
    if getattr(dates.type, "tz", None) is None:
        return dates
    try:
        return pc.local_timestamp(dates)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"the time zone of {what}, {dates.type.tz!r}, is not known here; install the tz "
            "database, or convert the times to UTC"
        ) from error


def _date_part(dates: Any, what: str, part: str) -> Labels:
    if not _is_date(dates.type):
        raise no_dates(what, dates.type, part)
    if part == "hour" and pa.types.is_date(dates.type):
        dates = dates.cast(pa.timestamp("s"))
    numbers = pc.call_function(_FUNCTIONS[part], [dates])
    if part == "season":
        return Labels(arrow.values_of(numbers.fill_null(0)), SEASON_OF_MONTH)
    return labels_in(numbers, what)
