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

    @property
    def noun(self) -> str:
        """Return what the page calls a slice."""
        if self.kind == "table":
            return "column"
        whole = self.each and not self.channels.entries[0].stats.count.shape
        return "sample" if whole else "channel"
