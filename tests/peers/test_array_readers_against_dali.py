"""The readers of array files, and `io.file.read`, give what DALI's do."""

import os
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from nvidia import dali

from ogive.compat import dali as ours


def assert_agree(graph):
    """Compare three batches of `graph(fn)`, which go past the end of an epoch."""
    own, other = (
        package.pipeline_def(graph, batch_size=3, num_threads=1, device_id=None)(package.fn)
        for package in (ours, dali)
    )
    for _ in range(3):
        for found, expected in zip(own.run(), other.run(), strict=True):
            assert found.layout() == expected.layout()
            for i in range(3):
                np.testing.assert_array_equal(
                    np.array(found[i]), np.array(expected[i]), strict=True
                )


@pytest.mark.parametrize("seed", range(100))
def test_numpy(tmp_path, seed):
    rng = np.random.default_rng(seed)
    ndim, dtype = int(rng.integers(1, 4)), rng.choice(["u1", "i2", "i8", "f2", "f4", "f8"])
    for name in "b.npy", "a.npy", "x/c.npy", "x/y/d.npy", "X/e.npy":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        values = rng.integers(0, 100, rng.integers(10, 40, ndim))
        np.save(tmp_path / name, np.array(values, dtype, order=rng.choice(["C", "F"])))
    axes = rng.permutation(ndim)[: rng.integers(1, ndim + 1)]
    drawn = {
        "roi_start": (-3, 3, "i4"),
        "rel_roi_start": (-0.2, 0.1, "f4"),
        "roi_end": (5, 45, "i4"),
        "rel_roi_end": (0.4, 1.2, "f4"),
        "roi_shape": (1, 45, "i4"),
        "rel_roi_shape": (0.1, 1.2, "f4"),
    }
    region = {}
    for names in list(drawn)[:2], list(drawn)[2:]:
        low, high, kind = drawn[name := str(rng.choice(names))]
        region[name] = rng.uniform(low, high, (3, len(axes))).astype(kind)
    varies, policy = rng.random() < 0.5, str(rng.choice(["pad", "trim_to_shape"]))

    def graph(fn):
        given = {
            name: fn.external_source([x], cycle=True) if varies else x[0].tolist()
            for name, x in region.items()
        }
        given |= {"roi_axes": axes.tolist(), "out_of_bounds_policy": policy, "fill_value": 2.5}
        root = {"file_root": str(tmp_path), "dont_use_mmap": seed % 2 == 0}
        return fn.readers.numpy(**root), fn.readers.numpy(**root, **given)

    assert_agree(graph)


def test_file_read():
    paths = [np.frombuffer(x.encode(), np.uint8) for x in (__file__, np.__file__, os.__file__)]
    assert_agree(lambda fn: fn.io.file.read(fn.external_source(lambda: paths)))


def test_fits(tmp_path):
    rng, dtypes = np.random.default_rng(0), ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"]
    for name in "ab":
        images = [rng.integers(0, 100, rng.integers(2, 9, 2)).astype(x) for x in dtypes]
        units = [
            *map(fits.ImageHDU, images),
            fits.CompImageHDU(images[3]),
            fits.ImageHDU(images[3]),
        ]
        units[-1].header.update(BSCALE=0.5, BZERO=3)
        fits.HDUList([fits.PrimaryHDU(images[0]), *units]).writeto(tmp_path / f"{name}.fits")
    # DALI's reader asks for pinned memory, which needs a GPU, unless this is set when it starts.
    environment = os.environ | {"DALI_RESTRICT_PINNED_MEM": "1"}
    subprocess.run([sys.executable, __file__, str(tmp_path)], env=environment, check=True)


if __name__ == "__main__":
    every = list(range(1, 13))
    assert_agree(lambda fn: fn.experimental.readers.fits(file_root=sys.argv[1]))
    assert_agree(
        lambda fn: tuple(fn.experimental.readers.fits(file_root=sys.argv[1], hdu_indices=every))
    )
