"""`readers.nemo_asr` beside DALI's, on whole clips and on parts of them."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.dali import agrees, both, endless
from benchmarks.programs.speech import BATCH, write
from benchmarks.timing import Case


def cases() -> Iterator[Case]:
    parts = {"whole": {}, "one second of each": {"offset": 0.5, "duration": 1}}
    for extension, (part, times) in product(("wav", "flac"), parts.items()):
        with TemporaryDirectory() as name:
            write(Path(name), extension)
            entries = [
                {"audio_filepath": f"{name}/clips/{i}.{extension}", "text": "a few words", **times}
                for i in range(BATCH)
            ]
            Path(manifest := f"{name}/manifest.json").write_text(
                "\n".join(map(json.dumps, entries))
            )

            def graph(fn: Any, manifest: str = manifest) -> Any:
                return tuple(fn.readers.nemo_asr(manifest_filepaths=[manifest]))

            ours, theirs = both(graph, {}, BATCH)
            title = f"`readers.nemo_asr`, {BATCH} {extension.upper()} clips, {part}"
            yield Case(title, endless(ours), {"DALI": theirs}, agrees(theirs, 0), repeat=8)
