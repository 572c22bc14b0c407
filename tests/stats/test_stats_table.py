"""How `Stats` prints."""

import dataclasses
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.console import Console

import ogive as og
from ogive.stats.display import cells

PIXELS = np.random.default_rng(0).integers(0, 256, (400, 3), np.uint8)


def printed(stats, width):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(stats)
    return console.file.getvalue()


def columns(stats):
    header, row = printed(stats, 1000).splitlines()[1:3]
    return dict(zip(header.split(), row.split(), strict=True))


def test_a_row_for_each_slice():
    stats = og.summarize(np.array([[1.0, 10], [2, 20], [6, 30]]), per=1, quantiles=[0.5], ddof=1)
    assert repr(stats).splitlines() == [
        "Stats, float64, ddof 1",
        "   count  min  max  mean    std  50%",
        "0      3    1    6     3  2.646    2",
        "1      3   10   30    20     10   20",
    ]
    assert str(stats) + "\n" == printed(stats, 80)


def test_nans_and_masked_appear_only_when_there_are_some():
    values = np.array([1, np.nan, 3, 4])
    assert list(columns(og.summarize(values[2:]))) == ["count", "min", "max", "mean", "std"]
    assert "masked" not in columns(og.summarize(values))
    shown = columns(og.summarize(values, nodata=4))
    assert (shown["count"], shown["nans"], shown["masked"]) == ("2", "1", "1")


@pytest.mark.parametrize(
    "values",
    [
        1e9 + np.array([0, 0, 1, 1, 1, 0.25]),
        1e-30 * (1 + 1e-12 * np.arange(3)),
        np.array([-1e308, 1e308, 1e307]),
        np.r_[np.full(30_000, 1000.0), 999.999],
    ],
)
def test_digits_tell_min_mean_and_max_apart(values):
    shown = columns(og.summarize(values))
    assert float(shown["min"]) < float(shown["mean"]) < float(shown["max"])
    assert abs(float(shown["mean"]) - og.summarize(values).mean) <= float(shown["std"]) / 1000


def test_integers_and_infinities_print_whole():
    assert columns(og.summarize(2**62 + np.arange(3)))["max"] == str(2**62 + 2)
    shown = columns(og.summarize(np.array([-0.0, np.inf])))
    assert list(shown.values()) == ["2", "0", "inf", "inf", "nan"]


@pytest.mark.parametrize("width", [40, 80, 133])
def test_no_width_cuts_or_loses_a_number(width):
    stats = og.summarize(PIXELS, per=1, quantiles=np.arange(1, 100) / 100, histogram=True)
    narrow, wide = printed(stats, width), printed(stats, 5000)
    assert max(map(len, narrow.splitlines())) <= width

    def words(text):
        rows = (line[1:].split() for line in text.splitlines()[1:])
        return sorted(word for row in rows for word in row if word.isascii())

    assert words(narrow) == words(wide)
    assert {"1%", "7%", "99%"} <= set(words(narrow))


def test_many_rows_are_elided():
    lines = repr(og.summarize(PIXELS.reshape(100, 4, 3), per=(0, 1))).splitlines()
    assert "shape (100, 4)" in lines[0]
    labels = [line.split()[0] for line in lines[2:]]
    assert (len(labels), labels[0], labels[10], labels[-1]) == (21, "0,0", "...", "99,3")


def test_nothing_to_count_still_prints():
    assert "shape (0,)" in repr(og.summarize(PIXELS[:0], per=0, histogram=True))
    last = repr(og.summarize(PIXELS[:0], histogram=True)).splitlines()[-1]
    assert last.split() == ["0", "nan", "nan", "nan", "nan"]


def test_a_histogram_shows_rare_values_and_gaps():
    assert cells.sparkline(np.array([0, 10**12, 5 * 10**11, 0, 1, 0]), 4) == "█▄ ▁"
    assert cells.sparkline(np.full(256, 7), 9) == "█" * 9


def test_names_stay_text():
    name = "<b>[bold]&\x1b[2J\udcff.png"
    stats = dataclasses.replace(og.summarize(PIXELS, per=1, histogram=True), skipped=(name,))
    shown = r"skipped <b>[bold]&\x1b[2J\xff.png"
    assert printed(stats, 80).splitlines()[-1] == shown
    page = ElementTree.fromstring(stats._repr_html_())
    assert page.find("div").text == shown
    assert [len(row) for row in page.iter("tr")] == [7] * 4
