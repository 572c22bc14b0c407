"""What a page is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ogive.report.channels import Channels
from ogive.report.survey import Survey


@dataclass(frozen=True)
class Content:
    title: str
    subject: str
    """Such as "4 images"."""
    kind: str
    layout: str | None
    channels: Channels
    survey: Survey
    each: bool
    """Whether each sample, or each column of the tables, was measured separately."""
    compared: Sequence[str]
    """The names of the channels in which samples are compared, or none if they are pooled."""
    bands: bool
    """Whether the survey's channels are the bands of images, and not colours."""
    code: str | None
    """A line to paste into a program."""
    skipped: Mapping[str, str]
    """The reason why each file was skipped."""
    notes: Sequence[str]
    masked: bool
    """Whether a mask or weights were given, so that it is no fault if values are left out."""

    @property
    def masked_noun(self) -> str:
        """Return what the page calls the values that `Stats.masked` counts."""
        return "masked" if self.masked else "nodata"

    @property
    def noun(self) -> str:
        """Return what the page calls a slice."""
        if (first := self.channels.entries[0]).stats.groups is not None:
            return "slice" if self.each or first.stats._kept_shape else "group"
        if self.kind == "table":
            return "column"
        whole = self.each and not first.stats._kept_shape
        return "sample" if whole else "channel"
