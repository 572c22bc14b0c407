"""Large TIFFs, which threads read in shares."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import ogive as og
from ogive.core.errors import BadFileError
from ogive.sources.dataset import catalog_of
from ogive.sources.images import reader, tiff

SCENE = np.random.default_rng(0).integers(0, 999, (301, 200, 4), "u2")


@pytest.fixture(autouse=True)
def parses(monkeypatch):
    """The path of each TIFF whose tags were parsed. Shares are small."""
    paths, usual = [], tiff.read_sidecar
    monkeypatch.setattr(reader, "_SHARE", 1 << 16)
    monkeypatch.setattr(tiff, "read_sidecar", lambda *pair: paths.append(pair[1]) or usual(*pair))
    return paths


def write(path, values=SCENE, **options):
    tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig", **options)
    return path


def parts_of(path):
    return catalog_of(og.open(path)).samples[0].parts(1 << 14)


def assembled(parts):
    found = np.zeros_like(SCENE)
    for slab in (slab for part in parts for slab in part.read()):
        found[slab.origin[0] :][: len(slab.values)] = slab.values
    return found


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_only_plain_shares_take_the_tags_from_the_first(tmp_path, parses, compression):
    parts = parts_of(write(tmp_path / "a.tif", rowsperstrip=7, compression=compression))
    assert_array_equal(assembled(parts), SCENE)
    assert len(parts) > 1
    assert len(parses) == (len(parts) if compression else 1)


def test_a_file_that_changed_is_parsed_again(tmp_path):
    parts = parts_of(path := write(tmp_path / "a.tif"))
    assembled(parts[:1])
    write(path, SCENE[::-1], description="A long text moves the pixels." * 9)
    assert_array_equal(assembled(parts), SCENE[::-1])


def test_a_file_that_was_cut_after_its_first_share_is_refused(tmp_path):
    parts = parts_of(path := write(tmp_path / "a.tif"))
    assembled(parts[:1])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(BadFileError, match="its header claims"):
        assembled(parts[1:2])


def test_strips_need_not_follow_each_other(tmp_path):
    path = write(tmp_path / "a.tif", rowsperstrip=7)
    with tifffile.TiffFile(path, mode="r+b") as file:
        offsets = file.pages[0].tags["StripOffsets"]
        offsets.overwrite(offsets.value[::-1])
    assert_array_equal(assembled(parts_of(path)), np.concatenate(np.split(SCENE, 43)[::-1]))


def test_a_short_strip_among_adjacent_ones_is_refused(tmp_path):
    path = write(tmp_path / "a.tif", rowsperstrip=7)
    with tifffile.TiffFile(path, mode="r+b") as file:
        counts = file.pages[0].tags["StripByteCounts"]
        counts.overwrite([size - 2 * (i == 3) for i, size in enumerate(counts.value)])
    with pytest.raises(BadFileError, match="strip 3 is shorter"):
        assembled(parts_of(path))


def test_a_call_parses_a_plain_raster_twice(tmp_path, parses):
    """Once it is to find the shape and the bands' names, and once to read the values."""
    names = '<GDALMetadata><Item name="DESCRIPTION" sample="0" role="description">red</Item>'
    path = write(tmp_path / "a.tif", extratags=[(42112, "s", 0, names + "</GDALMetadata>")])
    stats = og.summarize(path, per="C", memory="1MiB", threads=1)
    assert_array_equal(stats.max, SCENE.max((0, 1)))
    assert (stats.labels, len(parses)) == (("red", "1", "2", "3"), 2)
