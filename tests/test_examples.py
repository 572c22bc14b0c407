"""The programs in examples/, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def output(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=500).stdout


def test_the_classifier_learns():
    accuracies = re.findall(r"(\d+)% of the training", output("train_images.py"))
    assert len(accuracies) == 10
    assert max(map(int, accuracies[-3:])) > 75
