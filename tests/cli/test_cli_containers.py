"""`ogive stats` on volumes and stores."""

import json
from pathlib import Path

import nibabel
import numpy as np
import zarr

FUNCTIONAL = Path(nibabel.__file__).parent / "tests" / "data" / "functional.nii"


def test_a_fourth_axis_is_pooled_unless_kept(ogive):
    assert round(json.loads(ogive("stats", FUNCTIONAL, "--json").out)["mean"], 1) == 3637.4
    assert len(json.loads(ogive("stats", FUNCTIONAL, "--json", "--per", "C").out)["mean"]) == 20


def test_a_store_is_not_overwritten(ogive):
    zarr.create_array("a.zarr", data=np.ones(3))
    assert ogive("stats", "a.zarr", "-o", "a.zarr/zarr.json").status == 2
    assert json.loads(ogive("stats", "a.zarr", "--json").out)["count"] == 3
