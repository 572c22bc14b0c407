"""The report of masks, weights, groups and covariances."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from report_pages import rows, texts

pytestmark = pytest.mark.usefixtures("labelled_scenes", "trips")


def test_each_group_and_column_has_a_row_and_a_histogram(page):
    found = page("trips.csv", "--by", "city", "--weights", "riders", "--exclude", "[py]*")
    header, *body = rows(found, "table")
    names = ["Oslo, km", "Oslo, fare", "[red]<i>, km", "[red]<i>, fare"]
    assert [row[0] for row in body] == names
    assert [row[1 + header.index("weight")] for row in body] == ["3", "3", "6", "6"]
    assert [x.text for x in found.findall(".//section[@id='histograms']//figcaption/b")] == names
    assert found.find(".//header/p").text.endswith("weighted, 2 groups by city")
    assert found.find(".//i") is None


@pytest.mark.parametrize("flags", [(), ("--each",)])
def test_samples_are_compared_over_all_their_groups(page, flags):
    grouped, plain = page("scenes", "--by", "classes", *flags), page("scenes", *flags)
    assert texts(grouped.find(".//ol")) == texts(plain.find(".//ol"))
    assert rows(grouped, "shapes") == rows(plain, "shapes")


def test_a_weight_of_zero_is_a_mask_and_no_alarm(page):
    weighted, masked = page("scenes", "--weights", "classes"), page("scenes", "--where", "classes")
    assert rows(weighted, "missing") == rows(masked, "missing")
    assert rows(masked, "missing")[0][:3] == ["channel", "NaN", "masked"]
    assert weighted.find(".//nav/*[@class='tile alarm']") is None


def test_the_page_changes_nothing_in_the_json(ogive):
    flags = "stats", "trips.csv", "--by", "city", "--json"
    assert json.loads(ogive(*flags, "--html", "r.html").out) == json.loads(ogive(*flags).out)


def test_the_matrices_are_shown_by_name(page, labelled_scenes):
    pixels = np.concatenate([pixels for pixels, _ in labelled_scenes.values()])
    shown = rows(page("scenes", "--cov"), "matrices")
    assert shown[0] == [row[0] for row in shown[1:4]] == ["R", "G", "B"]
    for some, wanted in (shown[1:4], np.cov(pixels.T, ddof=0)), (shown[5:], np.corrcoef(pixels.T)):
        assert_allclose(np.array(some)[:, 1:].astype(float), wanted, rtol=1e-3)
    assert not rows(page("scenes"), "matrices")


def test_only_the_first_matrices_of_many_groups_are_shown(page):
    Path("ids.csv").write_text("id,x,y\n" + "".join(f"{i // 2},{i},1\n" for i in range(40)))
    found = page("ids.csv", "--by", "id", "--cov").find(".//section[@id='matrices']")
    assert len(found.findall(".//table")) == 24
    assert "the first 12 of 20 groups" in texts(found)[-1]


def test_a_std_of_zero_is_warned_of(page):
    Image.fromarray(np.uint8([[[1, 5, 2], [3, 5, 4]]])).save("flat.png")
    assert "never vary in channel G" in texts(page("flat.png").find(".//section[@id='notes']"))[-1]


@pytest.mark.parametrize(
    "command",
    ["scenes --by classes --equal-samples", "trips.csv --by city --weights riders --each"],
)
def test_a_cluster_gives_the_same_page(page, scheduler, command):
    assert texts(page(*command.split(), "--scheduler", scheduler)) == texts(page(*command.split()))
