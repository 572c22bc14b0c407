"""NeMo's speech manifests, which have a JSON object for one clip on each line."""

import json
import os
from array import array
from itertools import islice
from typing import Any, NamedTuple

from ogive.sources import urls
from ogive.sources.faults import FormatError
from ogive.sources.filesystem import FileSystem
from ogive.sources.text_lines import numbered_lines

_PROBED = 16
"""How many of a manifest's relative paths are looked for in the working folder."""


class Clip(NamedTuple):
    """One line of a manifest. A time that it does not state is negative."""

    path: str = ""
    text: bytes = b""
    offset: float = -1
    duration: float = -1


class Manifests:
    """The clips of some manifests, stored by column. A broken line keeps its place among them."""

    def __init__(self, fs: FileSystem, files: list[str], least: float, most: float) -> None:
        """Read `files`, and keep the clips from `least` to `most` seconds. 0 is no limit."""
        self.files = files
        self.paths: list[str] = []
        self.offsets, self.durations = array("d"), array("d")
        self.numbers = array("q")
        """Each clip's position among those that are kept of its own manifest."""
        self.faults: dict[int, str] = {}
        """What is wrong with each broken line, by its index."""
        self._texts, self._text_ends = bytearray(), array("q", [0])
        self._file_numbers, self._line_numbers = array("i"), array("q")
        for number, file in enumerate(files):
            first, faults = len(self.paths), len(self.faults)
            for line_number, line in numbered_lines(fs, file, "manifest"):
                try:
                    clip = _clip(line)
                except FormatError as error:
                    clip, self.faults[len(self.paths)] = Clip(), error.reason
                else:
                    if (least > 0 and clip.duration < least) or 0 < most < clip.duration:
                        continue
                self.numbers.append(len(self.paths) - first - (len(self.faults) - faults))
                self._append(clip, number, line_number)
            self.paths[first:] = _resolved(self.paths[first:], file)

    def _append(self, clip: Clip, file_number: int, line_number: int) -> None:
        self.paths.append(clip.path)
        self.offsets.append(clip.offset)
        self.durations.append(clip.duration)
        self._texts += clip.text
        self._text_ends.append(len(self._texts))
        self._file_numbers.append(file_number)
        self._line_numbers.append(line_number)

    def text(self, index: int) -> bytearray:
        return self._texts[self._text_ends[index] : self._text_ends[index + 1]]

    def place(self, index: int) -> str:
        """Say where a clip is listed."""
        return f"{self.files[self._file_numbers[index]]}, line {self._line_numbers[index]}"


def _clip(line: str) -> Clip:
    try:
        entry = json.loads(line, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"it is not JSON ({getattr(error, 'msg', 'too deep')}): {_start(line)}; "
            "each line must hold one whole object"
        ) from None
    path = entry.get("audio_filepath") if isinstance(entry, dict) else None
    if not (isinstance(path, str) and path) or "\0" in path:
        raise FormatError(f'it is not an object with a path as "audio_filepath": {_start(line)}')
    if not isinstance(text := entry.get("text"), str | None):
        raise FormatError(f'its "text" must be a string, not {text!r:.80}')
    try:
        encoded = (text or "").encode()
    except UnicodeError:
        raise FormatError('its "text" is not valid UTF-8; save the manifest as UTF-8') from None
    return Clip(path, encoded, _seconds(entry, "offset"), _seconds(entry, "duration"))


def _start(line: str) -> str:
    return repr(urls.shown(line)[:80])


def _seconds(entry: dict[str, Any], key: str) -> float:
    if (value := entry.get(key)) is None:
        return -1
    if not (isinstance(value, float) and abs(value) < 1e12):
        raise FormatError(f'its "{key}" must be a number of seconds, not {value!r:.80}')
    return value


def _resolved(paths: list[str], manifest: str) -> list[str]:
    """Make paths absolute: from the working folder if they are found there, else the manifest's."""
    relative = (x for x in paths if x and not (x[0] == "~" or os.path.isabs(x) or urls.is_url(x)))
    here = any(map(os.path.isfile, islice(relative, _PROBED)))
    base = os.getcwd() if here else urls.parent(manifest)
    absolute = {path: urls.joined(base, os.path.expanduser(path)) for path in set(paths)}
    return [absolute[path] for path in paths]
