"""`ogive stats --state` after a dataset has grown, beside the first run."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.files import write_photos
from benchmarks.timing import THREADS, Case

FOLDERS, PHOTOS = 100, 200


def one_percent_more() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        data, before, state = root / "data", root / "before.state", root / "now.state"
        photos = write_photos(root, PHOTOS, quality=90)

        def add_folder(number: int) -> None:
            (folder := data / f"{number:03}").mkdir(parents=True)
            for photo in photos:
                os.link(photo, folder / photo.name)

        def run() -> dict[str, object]:
            flags = "-q", "0.01,0.5,0.99", "--threads", str(THREADS), "--json", "--state", state
            command = [sys.executable, "-m", "ogive", "stats", data, *flags]
            return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

        def first() -> dict[str, object]:
            state.unlink(missing_ok=True)
            return run()

        def later() -> dict[str, object]:
            shutil.copy(before, state)
            return run()

        def check(stats: dict[str, object]) -> None:
            assert stats == first()

        for number in range(FOLDERS):
            add_folder(number)
        first()
        state.rename(before)
        add_folder(FOLDERS)
        work = f"`ogive stats --state` on {FOLDERS * PHOTOS:,} JPEGs, after adding 1% more"
        yield Case(work, later, {"the first run": first}, check)
