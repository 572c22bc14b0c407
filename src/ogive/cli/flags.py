"""The library's messages, with flags in place of the Python arguments that they name.

Each pattern spans a whole message and captures the names in it, which so stay as they are.
"""

import logging
import re
import shlex

from ogive.core.messages import Alternatives, Argument, Message, Part

_REWORDINGS = {
    r"(amount|kind|color|method|ddof|memory|threads) (must .*)": r"--\1 \2",
    r"(delimiter|header|decimal|quote) (must .*)": r"--\1 \2",
    r"memory (is bytes, .*)": r"--memory \1",
    r"sample_rate (must .*)": r"--sample-rate \1",
    r"(.* Hz); sample_rate=(\d+ resamples .*); mono=True (averages the channels of each)": (
        r"\1; --sample-rate \2; --mono \3"
    ),
    r"(.* Hz); sample_rate=(\d+ resamples all to one rate)": r"\1; --sample-rate \2",
    r"(.*); mono=True (averages the channels of each)": r"\1; --mono \2",
    r"quantiles (must lie in .*)": r"-q \1",
    r"(select|exclude)=(.* matches nothing; names are .*)": r"--\1 \2",
    r"exclude=\[(.*)\]( leaves nothing to \w+)": r"--exclude \1\2",
    r"per=(-?\d+ is out of range for .*)": r"--per \1",
    r"per='C' names axes by letter, .*": (
        "--per C needs images, audio, video or tables; give an axis number"
    ),
    r"(the kept axes of .*); per needs them alike, .*": (
        r"\1; --per needs them alike, so use --each or --per none"
    ),
    r"unit=True (is ambiguous for .*); leave unit out": r"--unit \1; leave --unit out",
    r"(.* different scales); unit=True (maps each to 0\.\.1 by its own depth)": r"\1; --unit \2",
    r"(.* cannot be pooled exactly with .*); select or exclude one of them": (
        r"\1; use --each, or --select or --exclude one of them"
    ),
    r"(.* lose digits beside floats .*); select (reads them alone)": r"\1; --select \2",
    r"(.*); select it alone, or exclude it": r"\1; --select it alone, or --exclude it",
    r"(.* lacks .*); select or exclude (.*)": r"\1; use --each, or --select or --exclude \2",
    r"(.*(?:cannot be pooled;|mend that, or|as float64;)) exclude it": r"\1 --exclude it",
    r"(.* separates its fields, give it as) the delimiter": r"\1 --delimiter",
    r"(no column of .* is left to read); select names some": r"\1; --select names some",
    r"(found no \w+ files in .*); change kind": r"\1; change --kind",
    r"(reading .* and leaving out .*); kind chooses which": r"\1; --kind chooses which",
    r"(left out .*); select reads them": r"\1; --select reads them",
    r'(the checkpoint holds only .*); use select="\*" (to read them)': r"\1; use --select '*' \2",
    r"(.* which cannot be measured); exclude it": r"\1; --exclude it",
    r"(.* holds NaN, .*, or) exclude it": r"\1 --exclude it",
    r"(found nothing to prune .*); select chooses others": r"\1; --select chooses others",
    r"(.* holds no array); leave it out of select": r"\1; leave it out of --select",
}
_CSV_OPTION = re.compile(
    r"(?<= )(delimiter|header|decimal|quote)=(?:'(none|whitespace)'|(?=['\"\d]))"
)
"""Python quotes their values as a shell does."""


def text_of(record: logging.LogRecord) -> str:
    """Return the text of one of the library's notes."""
    if not (isinstance(record.args, tuple) and record.args):
        return record.getMessage()
    return str(record.msg) % tuple(with_flags(x) if isinstance(x, str) else x for x in record.args)


def _printed(part: Part) -> str:
    if isinstance(part, Alternatives):
        return part.command_line
    if not isinstance(part, Argument):
        return part
    flag = "-q" if part.name == "quantiles" else "--" + part.name.replace("_", "-")
    return " ".join([flag, *(shlex.quote(str(x)) for x in part.values if x is not True)])


def with_flags(message: str) -> str:
    if isinstance(message, Message):
        return "".join(map(_printed, message.parts))
    for pattern, rewording in _REWORDINGS.items():
        if match := re.fullmatch(pattern, message, re.DOTALL):
            return match.expand(rewording)
    # Only the last clause has remedies. Those before it may quote a file's name or text.
    fault, gap, remedy = message.rpartition("; ")
    return fault + gap + _CSV_OPTION.sub(r"--\1 \2", f" {remedy}")[1:] if gap else message
