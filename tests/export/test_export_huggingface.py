import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ogive as og

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8) // np.uint8([1, 2, 4])
DEEP = PIXELS.astype(np.uint16) * 257
CONFIG = Path("[bold]/preprocessor_config.json")
VIT = {"image_mean": [0.5] * 3, "image_processor_type": "ViTImageProcessor", "image_std": [0.5] * 3}
EXPORT = "export", "huggingface", "stats.json"


def prepare(config, values=PIXELS, unit=False, **options):
    np.save("values.npy", values)
    og.summarize(og.open("values.npy", unit=unit), **{"per": 2} | options).save("stats.json")
    CONFIG.parent.mkdir()
    CONFIG.write_text(config if isinstance(config, str) else json.dumps(config), "utf-8")


@pytest.mark.parametrize(
    ("values", "unit", "settings", "rescaled"),
    [
        (PIXELS, False, {}, PIXELS / 255),
        (PIXELS, True, {}, PIXELS / 255),
        (PIXELS, False, {"do_rescale": False, "rescale_offset": True}, PIXELS),
        (PIXELS, True, {"do_rescale": False}, PIXELS / 255),
        (PIXELS, True, {"rescale_factor": 1}, PIXELS),
        (PIXELS, True, {"rescale_factor": 1 / 127.5, "rescale_offset": True}, PIXELS / 127.5 - 1),
        (PIXELS, False, {"image_processor_type": "VivitImageProcessor"}, PIXELS / 127.5 - 1),
        (DEEP, False, {"rescale_factor": 1e-4}, DEEP / 1e4),
        (DEEP, True, {"rescale_factor": 1 / 65535}, PIXELS / 255),
        (DEEP, True, {}, PIXELS / 255),
        (PIXELS / 255, True, {}, PIXELS / 255),
        (PIXELS * 1.0, True, {}, PIXELS / 255),
    ],
)
def test_values_are_in_rescaled_units(ogive, values, unit, settings, rescaled):
    prepare(VIT | settings, values, unit)
    assert ogive(*EXPORT, CONFIG).status == 0
    config = json.loads(CONFIG.read_text())
    assert_allclose(config["image_mean"], rescaled.mean((0, 1)), rtol=1e-11)
    assert_allclose(config["image_std"], rescaled.std((0, 1)), rtol=1e-11)


def test_all_else_is_kept_and_old_is_shown_beside_new(ogive):
    config = {"size": {"edge": 224}, **VIT, "by": "Zoë", "crop": None}
    text = json.dumps(config, indent=3, ensure_ascii=False) + "\n"
    prepare(text, np.uint8([[[0, 0, 0], [51, 102, 204]]]))
    status, out, err = ogive(*EXPORT, CONFIG)
    assert (status, err) == (0, "")
    assert "image_mean  [0.5, 0.5, 0.5]  [0.1, 0.2, 0.4]" in out
    assert out.endswith(f"wrote {CONFIG}\n")
    lines = zip(text.split("\n"), CONFIG.read_text("utf-8").split("\n"), strict=True)
    assert [old.strip(" ,") for old, new in lines if old != new] == ["0.5"] * 6
    assert ogive(*EXPORT, CONFIG).out.endswith("is up to date\n")


def test_a_folder_means_the_file_that_transformers_loads(ogive):
    prepare(VIT)
    assert ogive(*EXPORT, CONFIG.parent).out.endswith(f"wrote {CONFIG}\n")
    nesting = CONFIG.with_name("processor_config.json")
    nesting.write_text(json.dumps({"image_processor": VIT, "patch_size": 14}))
    assert f"from {nesting}" in ogive(*EXPORT, CONFIG).err
    assert ogive(*EXPORT, CONFIG.parent)[::2] == (0, "")
    wanted = {"image_processor": json.loads(CONFIG.read_text()), "patch_size": 14}
    assert json.loads(nesting.read_text()) == wanted


@pytest.mark.parametrize(
    ("settings", "values", "remark"),
    [
        ({"do_normalize": False}, PIXELS, "do_normalize is off"),
        ({"do_rescale": False}, PIXELS, "values as measured"),
        ({"include_top": True}, PIXELS, "twice"),
        ({}, DEEP, "uint16 values as stored"),
        ({"auto_map": {"AutoImageProcessor": "own.Processor"}}, PIXELS, "own code (own.Processor)"),
    ],
)
def test_assumptions_are_noted(ogive, settings, values, remark):
    prepare(VIT | settings, values)
    status, _, err = ogive(*EXPORT, CONFIG)
    assert (status, remark in err) == (0, True)


NEVER_READ = """EfficientLoFTR Kosmos2_5 LayoutLMv2 LightGlue MobileViT Pix2Struct SuperGlue
    SuperPoint Swin2SR TimmWrapper"""
OFF_BY_DEFAULT = "Gemma4 Gemma4Unified GLPN RTDetr Tipsv2 Tipsv2Dpt UVDoc"


@pytest.mark.parametrize("family", NEVER_READ.split())
def test_a_processor_that_never_reads_the_values_is_noted(ogive, family):
    prepare({"image_processor_type": f"{family}ImageProcessorFast", "do_normalize": True})
    for _ in range(2):  # The second time, the file has the values.
        status, _, err = ogive(*EXPORT, CONFIG)
        assert (status, err.count("\n")) == (0, 1)
        assert err.startswith(f"note: {family}ImageProcessorFast never reads image_mean")


@pytest.mark.parametrize("family", OFF_BY_DEFAULT.split())
@pytest.mark.parametrize("settings", [{}, {"do_normalize": None}, {"do_normalize": True}])
def test_a_class_may_turn_normalizing_off(ogive, family, settings):
    prepare({"image_processor_type": f"{family}ImageProcessor"} | settings)
    status, _, err = ogive(*EXPORT, CONFIG)
    assert (status, "do_normalize is off" in err) == (0, not settings.get("do_normalize"))


def test_an_older_file_names_a_feature_extractor(ogive):
    prepare({"feature_extractor_type": "MobileViTFeatureExtractor", "do_resize": True})
    status, _, err = ogive(*EXPORT, CONFIG)
    assert (status, "MobileViTFeatureExtractor never reads" in err) == (0, True)


def test_a_processor_that_normalizes_bgr_gets_the_values_in_that_order(ogive):
    prepare(VIT | {"image_processor_type": "PPOCRV6SmallRecImageProcessor"})
    assert "blue, green, red" in ogive(*EXPORT, CONFIG).err
    config, flipped = json.loads(CONFIG.read_text()), PIXELS[..., ::-1] / 255
    assert_allclose(config["image_mean"], flipped.mean((0, 1)), rtol=1e-11)
    assert_allclose(config["image_std"], flipped.std((0, 1)), rtol=1e-11)


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (VIT, {"per": None}, "not per channel"),
        (VIT, {"per": 0}, "has 8 channels, but image_mean"),
        (VIT, {"abs": True}, "without --abs"),
        (VIT, {"values": PIXELS * [1, np.nan, 1]}, "channel 1 of stats.json has mean nan"),
        (VIT, {"values": PIXELS * np.uint8([1, 1, 0])}, "channel 2 of stats.json is constant"),
        (VIT, {"values": PIXELS / 255}, "measure with --unit"),
        (VIT | {"rescale_factor": 1e-4}, {"values": DEEP, "unit": True}, "without --unit"),
        (VIT | {"rescale_factor": "1/255"}, {}, "must be a positive number"),
        (VIT | {"rescale_factor": 1e307}, {}, "out of range"),
        ({"feature_extractor_type": "Wav2Vec2FeatureExtractor"}, {}, "not an image processor"),
        ('{"image_mean": [', {}, "truncated, or not JSON"),
        ("[]", {}, "not a JSON object"),
        ("", {}, "it is empty"),
    ],
)
def test_what_cannot_be_right_is_refused(ogive, config, options, cause):
    prepare(config, **options)
    before = CONFIG.read_bytes()
    status, out, err = ogive(*EXPORT, CONFIG)
    assert (status, out, CONFIG.read_bytes()) == (1, "", before)
    assert cause in err


def test_wrong_paths_are_named(ogive):
    prepare(VIT)
    assert "no such file: 'absent.json'" in ogive(*EXPORT, "absent.json").err
    assert "not an image processor" in ogive(*EXPORT, "stats.json").err
    assert "not a Stats file" in ogive("export", "huggingface", CONFIG, "stats.json").err
    assert ogive(*EXPORT).status == 2


def test_the_hubs_cache_is_not_written_through_a_link(ogive):
    prepare(VIT)
    os.renames(CONFIG, blob := Path("blobs", "ab" * 20))
    os.symlink(blob, "linked.json")
    assert "Hugging Face cache" in ogive(*EXPORT, "linked.json").err
    assert json.loads(blob.read_text()) == VIT
