"""The library's messages, with flags in place of the Python arguments that they name."""

import logging
import shlex

from ogive.core.messages import Alternatives, Argument, Part, parts_of

_GLOBS = "select", "exclude", "include"


def with_flags(message: str) -> str:
    """Return a message as the command line prints it. A plain string stays as it is."""
    return "".join(map(_printed, parts_of(message)))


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
    match part.values:
        case [list(values)]:
            return " ".join(f"{flag} {_quoted(value)}" for value in values)
        case [] | [True]:
            return flag
        case [str(text)] if part.name in _GLOBS or not text.isalpha():
            return f"{flag} {_quoted(text)}"
    return f"{flag} {part.values[0]}"


def _quoted(text: str) -> str:
    """Quote a value as Python does, unless a shell would read that differently."""
    python = repr(text)
    special = "\\$`!" if python.startswith('"') else "\\"
    return shlex.quote(text) if any(x in python for x in special) else python
