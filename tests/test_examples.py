"""The programs in examples/, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

EXAMPLES = Path(__file__).parents[1] / "examples"


def output(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=500).stdout


def test_the_classifier_learns():
    accuracies = re.findall(r"(\d+)% of the training", output("train_images.py"))
    assert len(accuracies) == 10
    assert max(map(int, accuracies[-3:])) > 75


def test_anchors_match_the_generated_objects():
    found = re.findall(r"(\d+) images, in which ([\d.]+) of 8,732", output("detect_objects.py"))
    assert [count for count, _ in found] == ["48", "64"]  # Training leaves out the empty images.
    assert all(10 < float(matches) < 100 for _, matches in found)


def test_speech_of_mixed_rates(tmp_path):
    rng = np.random.default_rng(0)
    for name, rate, shape in [
        ("a.WAV", 8000, 4000),
        ("b/c.flac", 48000, (48000, 2)),
        ("d.wav", 8000, 0),
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, rng.uniform(-0.5, 0.5, shape), rate)
    printed = output("speech_features.py", tmp_path)
    assert "2 clips, 152 frames" in printed
    assert "a batch of shape (2, 80, 101)" in printed


def test_patches_of_volumes():
    shares = re.findall(r"shape \(2, 2, 32, 32, 32\), ([\d.]+)%", output("segment_volumes.py"))
    assert len(shares) == 3
    assert 0 < max(map(float, shares)) < 50
