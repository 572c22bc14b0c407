"""What the tests of the readers share."""

import io

import numpy as np
import pytest
from PIL import Image

import ogive as og
from ogive.core.errors import BadFileError
from ogive.sources.dataset import catalog_of

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def noise(shape, dtype="uint8", seed=0):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype.name, endpoint=True).astype(dtype)


def encoded(image, format, **options):
    stream = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(stream, format, **options)
    return stream.getvalue()


def written(path, data=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def sample_of(path, **options):
    (sample,) = catalog_of(og.open(path, **options)).samples
    return sample


def assembled(sample, limit, largest=None):
    """Put a sample together from its parts, checking that each value comes exactly once."""
    whole = seen = None
    parts = list(sample.parts(limit))
    assert sum(part.nbytes for part in parts) == sample.nbytes
    for part in reversed(parts):
        for slab in part.read():
            if whole is None:
                whole, seen = np.zeros(slab.shape, slab.dtype.storage), np.zeros(slab.shape, int)
            assert slab.values.nbytes <= (largest or limit)
            box = tuple(
                slice(a, a + n) for a, n in zip(slab.origin, slab.values.shape, strict=True)
            )
            whole[box] = slab.values
            seen[box] += 1
    assert np.all(seen == 1)
    return whole


def same(actual, expected):
    expected = np.asarray(expected)
    expected = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(actual, expected, strict=True)


def refused(path, reason, **options):
    """Check that reading `path`, whole or in parts, fails with an error that names it."""
    with pytest.raises(BadFileError, match=reason) as caught:
        og.open(path, **options)[0]
    assert path.name in str(caught.value)
    with pytest.raises(BadFileError):
        [list(part.read()) for part in sample_of(path, **options).parts(1 << 40)]
