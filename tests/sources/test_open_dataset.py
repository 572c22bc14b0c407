"""`Dataset` as users see it."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from file_checks import encoded, noise, same, sample_of, written

import ogive as og
from ogive.core.errors import BadFileError, DataError


@pytest.fixture
def folder(tmp_path):
    for value in range(3):
        written(tmp_path / f"{value}.png", encoded(np.full((4, 5), value, "uint8"), "PNG"))
    return tmp_path


def test_it_is_a_sequence(folder):
    dataset = og.open(folder)
    assert isinstance(dataset, og.Dataset)
    assert (len(dataset), dataset.layout) == (3, "HWC")
    assert [int(dataset[i].max()) for i in (0, -1, np.int64(1))] == [0, 2, 1]
    assert [int(values.max()) for values in dataset] == [0, 1, 2]
    assert tuple(name for name, _ in dataset.items()) == dataset.names
    assert repr(dataset) == "<ogive.Dataset of 3 images (HWC): 0.png, 1.png, 2.png>"
    assert {name for name in dir(dataset) if name[0] != "_"} == {
        "channels",
        "items",
        "layout",
        "names",
    }
    assert dataset[0].flags.c_contiguous
    assert dataset[0].flags.writeable


@pytest.mark.parametrize(
    ("index", "error"),
    [(3, IndexError), (-4, IndexError), ("0.png", TypeError), (slice(1), TypeError)],
)
def test_a_bad_index(folder, index, error):
    with pytest.raises(error) as caught:
        og.open(folder)[index]
    assert isinstance(caught.value, og.OgiveError)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"kind": "photo"}, ValueError),
        ({"color": "grey"}, ValueError),
        ({"nodata": "none"}, ValueError),
        ({"on_error": "ignore"}, ValueError),
        ({"unit": "yes"}, TypeError),
        ({"select": 3}, TypeError),
        ({"select": []}, ValueError),
        ({"exclude": [None]}, TypeError),
    ],
)
def test_a_bad_option_is_named(folder, options, error):
    with pytest.raises(error, match=next(iter(options))) as caught:
        og.open(folder, **options)
    assert isinstance(caught.value, og.OgiveError)


@pytest.mark.parametrize("source", [3, None, [], [np.ones(2)]])
def test_a_bad_source(source):
    with pytest.raises(og.OgiveError, match="path"):
        og.open(source)


def test_it_pickles_with_what_it_skipped(tmp_path):
    np.save(tmp_path / "a.npy", [1.0])
    np.savez_compressed(tmp_path / "b.npz", x=[2.0])
    np.save(tmp_path / "c.npy", [1j])
    copy = pickle.loads(pickle.dumps(og.open(tmp_path, on_error="skip")))
    assert {name: values[0] for name, values in copy.items()} == {"a.npy": 1, "b.npz:x": 2}
    assert "c.npy" in str(copy._catalog.skipped[0])


def test_it_feeds_a_dataloader(folder):
    torch = pytest.importorskip("torch")
    dataset = pickle.loads(pickle.dumps(og.open(folder, unit=True)))
    (batch,) = torch.utils.data.DataLoader(dataset, batch_size=3, num_workers=1)
    assert batch.shape == (3, 4, 5, 3)
    same(batch[:, 0, 0, 0].numpy(), np.float32([0, 1, 2]) / np.float32(255))


def test_only_iteration_can_skip_a_bad_file(folder, caplog):
    written(folder / "1.png", b"junk")
    with pytest.raises(BadFileError):
        list(og.open(folder))
    dataset = og.open(folder, on_error="skip")
    assert [name for name, _ in dataset.items()] == ["0.png", "2.png"]
    assert "1.png" in caplog.text
    with pytest.raises(BadFileError):
        dataset[1]


@pytest.mark.parametrize("dtype", ["uint8", ">u2", "uint32", "uint64"])
def test_unit_maps_unsigned_integers_by_their_depth(tmp_path, dtype):
    top = np.iinfo(dtype).max
    np.save(tmp_path / "a.npy", np.array([0, top // 5, top], dtype))
    same(og.open(tmp_path, unit=True)[0], np.float32([0, 0.2, 1]))
    assert sample_of(tmp_path).load().full_scale == top


def test_unit_keeps_floats_and_refuses_signed_integers(tmp_path):
    np.save(tmp_path / "a.npy", [2.5])
    np.save(tmp_path / "b.npy", [1])
    dataset = og.open(tmp_path, unit=True)
    same(dataset[0], [2.5])
    with pytest.raises(DataError, match=r"unit=True is ambiguous for b\.npy"):
        dataset[1]


def test_a_nodata_number_reaches_every_slab_unrounded(folder):
    np.save(folder / "a.npy", [1])
    assert sample_of(folder / "a.npy", nodata=2**63 - 1).load().nodata == 2**63 - 1
    assert sample_of(folder / "0.png", nodata=np.float32(0.5)).load().nodata == 0.5
    assert sample_of(folder / "0.png").load().nodata is None


def run(code, path):
    command = [sys.executable, "-c", f"import sys, ogive as og\n{code}", str(path)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_jpeg_loads_nothing_heavy(tmp_path):
    path = written(tmp_path / "a.jpg", encoded(noise((8, 8, 3)), "JPEG"))
    loaded = run("og.open(sys.argv[1])[0]; print(*sys.modules)", path).split()
    assert not {"PIL", "tifffile", "imagecodecs", "llvmlite", "torch"}.intersection(loaded)


def test_a_missing_extra_is_not_the_fault_of_the_file(folder):
    code = (
        "sys.modules['imagecodecs'] = None\n"
        "try: list(og.open(sys.argv[1], on_error='skip'))\n"
        "except ImportError as error: print(isinstance(error, og.OgiveError), error)"
    )
    said = run(code, folder)
    assert said.startswith("True")
    assert 'needs imagecodecs: run `pip install ".[images]"` in ogive\'s folder' in said
