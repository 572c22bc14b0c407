"""AAC and ALAC read as FFmpeg decodes them, and a broken file is refused."""

import io
import sys

import av
import numpy as np
import pytest
from file_checks import assembled, refused, same, sample_of, written

import ogive as og
from ogive import fn

TIME = np.arange(20_000) / 16_000
CHIRPS = 0.5 * np.sin(2 * np.pi * np.outer(TIME + TIME**2, [200, 330]))
PCM = (CHIRPS * 2**15).astype("i2")
ID3 = b"ID3\3\0\0\0\0\0\x10" + bytes(16)
FORMS = [("ipod", "aac"), ("adts", "aac"), ("ipod", "alac")]


def muxed(container, codec, values=PCM, form=None):
    with av.open(data := io.BytesIO(), "w", container) as file:
        stream = file.add_stream(codec, 16_000, layout="stereo", **{"format": form} if form else {})
        frame = av.AudioFrame.from_ndarray(
            values.reshape(1, -1), f"s{8 * values.itemsize}", "stereo"
        )
        frame.rate, frame.pts = 16_000, 0
        file.mux(stream.encode(frame) + stream.encode())
    return data.getvalue()


@pytest.mark.parametrize(("container", "name"), [("ipod", "a.m4a"), ("adts", "a.aac")])
def test_aac_reads_as_ffmpeg_decodes_it(tmp_path, container, name):
    path = written(tmp_path / name, data := muxed(container, "aac"))
    with av.open(path) as file:
        expected = np.hstack([frame.to_ndarray() for frame in file.decode(audio=0)]).T
    same(og.open(path)[0], expected)
    same(assembled(sample_of(path), 1000), expected)
    values, rate = fn.decoders.audio(data)
    same(values, expected)
    assert rate == 16_000
    assert og.open(path, sample_rate=8000, mono=True)[0].shape == (len(expected) // 2, 1)


@pytest.mark.parametrize(("container", "delay"), [("ipod", 0), ("adts", 1024)])
def test_only_an_mp4_states_the_delay_of_its_encoder(tmp_path, container, delay):
    values = og.open(written(tmp_path / "a.m4a", muxed(container, "aac")))[0]
    assert np.abs(values[delay : delay + len(CHIRPS)] - CHIRPS).mean() < 0.02


def test_alac_is_lossless(tmp_path):
    path = written(tmp_path / "a.m4a", muxed("ipod", "alac", form="s16p"))
    same(og.open(path)[0], (PCM / 2**15).astype("f4"))
    deep = (CHIRPS * 2**23).astype("i4") << 8
    same(fn.decoders.audio(muxed("ipod", "alac", deep, "s32p"), dtype="int32")[0], deep)


def test_tags_and_joined_files(tmp_path):
    data = muxed("adts", "aac")
    one = og.open(written(tmp_path / "one.aac", data))[0]
    two = og.open(written(tmp_path / "two.aac", ID3 + data + ID3 + data + b"TAG" + bytes(125)))[0]
    assert len(two) == 2 * len(one)
    same(two[: len(one)], one)


@pytest.mark.parametrize(("container", "codec"), FORMS)
@pytest.mark.parametrize("cut", [5, 2001])
def test_a_truncated_file_is_refused(tmp_path, container, codec, cut):
    refused(written(tmp_path / "a.m4a", muxed(container, codec)[:-cut]), "truncated")


def test_a_hole_is_refused(tmp_path):
    data = muxed("adts", "aac")
    refused(written(tmp_path / "a.aac", data[:3000] + bytes(2000) + data[5000:]), "damaged")


def test_other_codecs_are_not_called_damage(tmp_path):
    refused(written(tmp_path / "a.m4a", muxed("mp4", "flac")), "valid, but .*AAC and ALAC")


def test_a_missing_pyav_names_the_extra(tmp_path, monkeypatch):
    path = written(tmp_path / "a.m4a", muxed("ipod", "aac"))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"\[aac\]"):
        og.open(path, on_error="skip")
