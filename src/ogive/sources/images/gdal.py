"""GDAL's metadata about a TIFF's bands, from two TIFF tags and the `.aux.xml` sidecar file."""

import html
import os
import struct
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ogive.sources.faults import FormatError
from ogive.sources.filesystem import FileSystem, is_file, read_bytes

METADATA, NODATA = 42112, 42113


class Records:
    """The metadata of one page.

    Where the sidecar and a tag disagree, the sidecar wins, as in GDAL.
    """

    def __init__(
        self, page: Any, stored: np.dtype[Any], sidecar: ElementTree.Element | None
    ) -> None:
        self._stored, bands = stored, page.samplesperpixel
        self.nodata = [self._number(page.tags.valueof(NODATA))] * bands
        """The nodata value of each band."""
        self.blank: list[float | None] = []
        """GDAL's NODATA_VALUES, if set: a pixel is missing if every band equals its value here."""
        self.names = [""] * bands
        self.last_is_alpha: bool | None = None
        """Whether the last band is alpha, if GDAL records that in place of the TIFF's own tag."""
        self.scaled = False
        """Whether some band has a scale or an offset."""
        if isinstance(text := page.tags.valueof(METADATA), str):
            with suppress(ElementTree.ParseError):  # Other programs put free text there.
                self._take_tag(ElementTree.fromstring(text))
        if sidecar is not None:
            self._take_sidecar(sidecar)

    def _take_tag(self, root: ElementTree.Element) -> None:
        for item in root.iterfind("Item"):
            text, sample = html.unescape(item.text or ""), item.get("sample")  # Escaped twice.
            if sample is None and item.get("name") == "NODATA_VALUES" and not item.get("domain"):
                self._take_blank(text)
            elif (band := self._band(sample, 0)) is not None:
                self._take(band, item.get("role", ""), text)

    def _take_sidecar(self, root: ElementTree.Element) -> None:
        for domain in root.iterfind("Metadata"):
            if not domain.get("domain") and (text := domain.findtext("MDI[@key='NODATA_VALUES']")):
                self._take_blank(text)
        for element in root.iterfind("PAMRasterBand"):
            if (band := self._band(element.get("band"), 1)) is None:
                continue
            for item in element:
                text = item.text or ""
                if bits := item.get("le_hex_equiv"):  # Given when the decimals are not exact.
                    text = repr(struct.unpack("<d", bytes.fromhex(bits))[0])
                self._take(band, item.tag.lower(), text)

    def _band(self, number: str | None, first: int) -> int | None:
        band = int(number) - first if number and number.isdecimal() else -1
        return band if 0 <= band < len(self.names) else None

    def _take(self, band: int, role: str, text: str) -> None:
        if role == "description":
            self.names[band] = text.strip()
        elif role == "nodatavalue" and text.strip():
            self.nodata[band] = self._number(text)
        elif role == "colorinterp" and band == len(self.names) - 1:
            self.last_is_alpha = text.strip().lower() == "alpha"
        elif role in ("scale", "offset"):
            with suppress(ValueError):
                self.scaled |= float(text) != (role == "scale")

    def _take_blank(self, text: str) -> None:
        words = text.split()
        self.blank = list(map(self._number, words)) if len(words) == len(self.names) else []

    def _number(self, tag: object) -> float | None:
        """Parse a nodata value. tifffile's own parsing turns what it cannot take into 0."""
        text = "" if tag is None else str(tag).strip().replace(",", ".")
        if not text:
            return None
        if self._stored.kind != "f":
            with suppress(ValueError):
                return int(text)
        try:
            value = float(text)
        except ValueError:
            if "#" in text or "nan" in text.lower():  # Windows prints 1.#QNAN, -1.#INF, -nan(ind).
                return float(text.split("1.#")[0] + "inf") if "#INF" in text else float("nan")
            raise FormatError(f"its nodata tag {text!r} is not a number") from None
        if self._stored.kind == "f":  # The tag is a rounded decimal: 3.402823466e38 means FLT_MAX.
            with np.errstate(over="ignore"):
                return float(self._stored.type(value))
        info = np.iinfo(self._stored)
        return int(value) if info.min <= value <= info.max else value  # GDAL drops a fraction.


def holds(dtype: np.dtype[Any], nodata: float | None) -> bool:
    """Whether a value of `dtype` can be `nodata`."""
    if nodata is None:
        return False
    if dtype.kind == "f":
        return True  # `Records` has rounded it.
    return np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max and nodata == int(nodata)


def sparse_value(dtype: np.dtype[Any], nodata: float | None) -> float:
    """Return the fill value of a sparse strip or tile: the nearest value to nodata, or else 0."""
    if dtype.kind == "f" and nodata is not None:
        return nodata
    if nodata is None or nodata != nodata:
        return 0
    return min(max(nodata, np.iinfo(dtype).min), np.iinfo(dtype).max)


def nodata_range(dtype: np.dtype[Any], nodata: float | None) -> tuple[float, float] | None:
    """Return the range of floats that GDAL treats as `nodata`, or None if it must match exactly.

    GDAL's test is `|x - nodata| < 2 eps |x + nodata|` in `dtype`, with float32's epsilon. It also
    passes wherever the sum overflows, so the tag -3.4e38 marks the lowest float32.
    """
    if dtype.kind != "f" or dtype.itemsize < 4 or not nodata:
        return None
    size, most = abs(nodata), np.finfo(dtype).max
    if not np.isfinite(size):
        return None
    slack = 2 * float(np.finfo(np.float32).eps)
    low, high = size * ((1 - slack) / (1 + slack)), size * ((1 + slack) / (1 - slack))
    if high > float(most) / 2:
        half_step = float(most - np.nextafter(most, 0)) / 2
        low, high = min(low, float(most) - size + half_step), float(most)
    least, greatest = dtype.type(low), dtype.type(high)  # Rounding must not widen the range.
    low = float(least if float(least) >= low else np.nextafter(least, most))
    high = float(greatest if float(greatest) <= high else np.nextafter(greatest, 0))
    return (low, high) if nodata > 0 else (-high, -low)


def read_sidecar(fs: FileSystem, path: str) -> ElementTree.Element | None:
    """Parse the `.aux.xml` file beside the TIFF at `path`, if there is one."""
    if not is_file(fs, sidecar := f"{path}.aux.xml"):
        return None
    try:
        return ElementTree.fromstring(read_bytes(fs, sidecar).decode("utf-8-sig", "replace"))
    except (OSError, ElementTree.ParseError) as error:
        raise FormatError(
            f"{os.path.basename(sidecar)}, which may give its nodata, cannot be read ({error}); "
            "repair or remove that file"
        ) from error
