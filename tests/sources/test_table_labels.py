"""Arrow columns as labels."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import ogive as og
from ogive.sources.tables.date_parts import DATE_PARTS, column_and_part
from ogive.sources.tables.labels import labels_in


def decoded(array, part=None):
    codes, codebook = labels_in(array, "the column 'x'", part)
    names = codebook.names
    return [
        None if code == codebook.missing else code if names is None else names[code]
        for code in codes.tolist()
    ]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([3, -1, 3], "int8"),
        ([3, None, 2**53 + 1], "int64"),
        ([255, None, 0], "uint8"),
        ([2**64 - 2, None, 0], "uint64"),
        ([True, None, False], "bool"),
        (["b", None, "", "b"], "string"),
        (["b", None, "ä"], "large_string"),
        (["b", None, "a"], "string_view"),
        ([None, None], "float64"),
        ([], "string"),
    ],
)
def test_labels_keep_their_values_and_types(values, kind):
    array = pa.array(values, kind)
    forms = [array, pa.chunked_array([array[:1], array[1:]])]
    if kind != "string_view":
        forms += [array.dictionary_encode(), array.dictionary_encode("encode")]
    for form in forms:
        assert list(map(repr, decoded(form))) == list(map(repr, values))
    assert decoded(array[1:]) == values[1:]


def test_bytes_decimals_and_dates():
    assert decoded(pa.array([b"a", None, b"\xff"])) == ["a", None, "\\xff"]
    assert decoded(pa.array([Decimal(12), None])) == [12, None]
    days = pa.array([datetime.date(2020, 2, 29), None])
    assert decoded(days) == [np.datetime64("2020-02-29"), None]
    assert decoded(days, "hour") == [0, None]
    zoned = pa.array([0], pa.timestamp("s", "-05:00"))
    assert decoded(zoned) == [np.datetime64("1969-12-31T19:00")]
    assert decoded(zoned, "year") == [1969]


@pytest.mark.parametrize("part", DATE_PARTS)
def test_parts_of_dates_are_xarrays(part):
    xr = pytest.importorskip("xarray")
    times = np.datetime64("1968-01-01", "ns") + np.arange(400) * np.timedelta64(61, "h")
    expected = getattr(xr.DataArray(times).dt, part).values.tolist()
    with_null = pa.array(np.append(times, np.datetime64("NaT", "ns")))
    assert decoded(with_null, part) == [*expected, None]


def test_a_name_is_split_only_at_a_known_part_of_a_known_column():
    assert column_and_part("a.b.year", ["a.b"]) == ("a.b", "year")
    assert column_and_part("a.decade", ["a"]) == ("a.decade", None)
    assert column_and_part("b.year", ["a"]) == ("b.year", None)


@pytest.mark.parametrize(
    ("values", "part", "message"),
    [
        ([0.5], None, "column 'x', which holds double.*in bins"),
        ([[1]], None, "holds list"),
        ([Decimal(10**30)], None, "more than 64 bits"),
        (["2020"], "month", "the month of the column 'x', which holds string, not dates"),
    ],
)
def test_other_columns_are_refused(values, part, message):
    with pytest.raises(og.OgiveError, match=message):
        decoded(pa.array(values), part)
