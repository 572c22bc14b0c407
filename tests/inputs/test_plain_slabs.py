"""A plain slab that becomes a block at once gives what the general way gives."""

import numpy as np
import pytest

import ogive as og
from ogive.inputs.file_blocks import FileBlocks


@pytest.mark.parametrize("dtype", ["f4", ">f4", "u1", "?"])
@pytest.mark.parametrize("columns", [1, 3, 100])
@pytest.mark.parametrize("options", [{}, {"per": -1}, {"per": -1, "cov": True}])
def test_the_shortcut_changes_no_bit(tmp_path, monkeypatch, dtype, columns, options):
    rng = np.random.default_rng(0)
    for i, rows in enumerate([1, 0, 7, 600]):
        values = rng.uniform(0, 200, (rows, columns))
        np.save(tmp_path / f"{i}.npy", values > 99 if dtype == "?" else values.astype(dtype))
    found = og.summarize(tmp_path, **options)
    monkeypatch.setattr(FileBlocks, "_as_it_is", lambda *_: None)
    assert found == og.summarize(tmp_path, **options)
