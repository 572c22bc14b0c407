"""`ogive stats` with `--where`, `--weights`, `--equal-samples` and `--by`."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ogive as og

pytestmark = pytest.mark.usefixtures("labelled_scenes", "trips")


def measured(ogive, *arguments):
    status, out, err = ogive("stats", *arguments, "--json")
    assert status == 0, err
    content = json.loads(out)
    if "each" in content:
        return {name: og.Stats.from_dict(each) for name, each in content["each"].items()}
    return og.Stats.from_dict(content)


def test_columns_give_the_mask_the_weights_and_the_groups(ogive):
    flags = "--by", "city", "--where", "paid", "--weights", "riders", "--exclude", "year"
    stats = measured(ogive, "trips.csv", *flags)
    assert (stats.groups, stats.labels) == (("Oslo", "[red]<i>"), ("km", "fare"))
    assert stats.weight[:, 0].tolist() == [3, 4]
    assert_allclose(stats.mean, [[6, 23], [6.5, 4.75]])
    assert stats.to_pandas().index.names == ["city", "channel"]


def test_the_table_names_groups_and_columns(ogive):
    status, out, err = ogive("stats", "trips.csv", "--by", "city", "--by", "year", "-o", "s.json")
    title, _, first, second, *_ = out.splitlines()
    assert (status, err) == (0, "")
    assert title.endswith("4 groups by city and year")
    assert (first.split()[:3], second.split()[0]) == (["Oslo,", "2023", "km"], "fare")
    assert "[red]<i>, 2024" in out
    assert og.Stats.load("s.json")["Oslo", 2024].mean[0] == 8


def test_each_column_has_groups_and_sorts_by_its_greatest(ogive):
    flags = "--by", "city", "--weights", "riders", "--each"
    each = measured(ogive, "trips.csv", *flags, "--sort", "-max")
    assert list(each) == ["year", "fare", "km", "paid"]
    assert each["km"]["Oslo"].mean == 6
    assert ogive("stats", "trips.csv", *flags).out.splitlines()[2].split()[:2] == ["km", "Oslo"]


def test_each_group_has_its_own_matrices(ogive):
    out = ogive("stats", "trips.csv", "--by", "city", "--cov").out
    titles = [line for line in out.splitlines() if line.startswith(("covar", "correl"))]
    assert titles[1:3] == ["correlations of group Oslo", "covariances of group [red]<i>"]


def test_images_are_grouped_by_label_images(ogive, labelled_scenes):
    pixels, labels = (np.concatenate(list(x)) for x in zip(*labelled_scenes.values(), strict=True))
    stats = measured(ogive, "scenes", "--by", "classes")
    assert_allclose(stats.mean, [pixels[labels == label].mean(0) for label in range(3)])
    assert (stats.histogram.counts.sum(-1) == stats.count).all()
    out = ogive("stats", "scenes", "--by", "classes").out
    assert out.splitlines()[2].split()[:2] == ["0", "R"]
    assert "Normalize" not in out


def test_each_file_is_paired_by_name_and_sorts_by_weight(ogive, labelled_scenes):
    each = measured(ogive, "scenes", "--weights", "classes", "--each", "--sort", "weight")
    assert list(each) == sorted(labelled_scenes, key=lambda x: labelled_scenes[x][1].sum())
    for name, (pixels, labels) in labelled_scenes.items():
        assert_allclose(each[name].mean, np.average(pixels, 0, labels))


def test_equal_samples_within_masks(ogive, labelled_scenes):
    flags = "--where", "classes", "--equal-samples"
    means = [pixels[labels > 0].mean(0) for pixels, labels in labelled_scenes.values()]
    assert_allclose(measured(ogive, "scenes", *flags).mean, np.mean(means, 0))
    assert "Normalize(mean=" in ogive("stats", "scenes", *flags).out


def test_many_groups_have_no_histograms(ogive):
    Path("ids.csv").write_text("id,x\n" + "".join(f"{i},1\n" for i in range(4097)))
    assert measured(ogive, "ids.csv", "--by", "id").histogram is None
    assert len(ogive("stats", "ids.csv", "--by", "id").out.splitlines()) == 23


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("trips.csv --by town", "--by"),
        ("trips.csv --weights city", "--weights"),
        ("trips.csv --weights riders -q 0.5 --method hazen", "--method"),
        ("scenes --equal-samples --ddof 1", "--equal-samples scales the weights"),
        ("scenes --where nowhere", "nowhere"),
        ("scenes --by classes --by scenes", "--by repeats only"),
        ("trips.csv --where paid --where riders", "--where takes one column or path"),
        ("scenes --each --sort weight", "--sort must be one of"),
    ],
)
def test_errors_name_flags(ogive, command, said):
    status, out, err = ogive("stats", *command.split())
    assert status != 0
    assert not out
    assert said in err
    assert "unexpected" not in err


def test_skipping_is_not_advised_where_it_cannot_help(ogive):
    Path("classes.unknown").write_text("1")
    status, _, err = ogive("stats", "scenes", "--by", "classes.unknown")
    assert (status, "its extension" in err, "--skip-bad" in err) == (1, True, False)


def test_the_export_refuses_groups(ogive):
    ogive("stats", "scenes", "--by", "classes", "--per", "none", "-o", "s.json")
    Path("config.json").write_text(before := '{"image_mean": [0.5, 0.5, 0.5]}')
    status, _, err = ogive("export", "huggingface", "s.json", "config.json")
    assert (status, Path("config.json").read_text()) == (1, before)
    assert "s.json has groups" in err
    assert "without --by" in err
