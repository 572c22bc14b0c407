"""Text for errors and notes that records which arguments it names.

The command line prints those arguments as flags. It never has to parse a message, so a file whose
name looks like an argument stays as it is.

>>> text = "two rates were found; " + argument("sample_rate", 8000) + " resamples them"
>>> text
'two rates were found; sample_rate=8000 resamples them'
>>> text.parts[1]
Argument(name='sample_rate', values=(8000,))
"""

from typing import NamedTuple, TypeAlias


class Argument(NamedTuple):
    name: str
    values: tuple[object, ...]
    """The value that the message gives to the argument, or nothing if it only names it."""

    def __str__(self) -> str:
        return "=".join([self.name, *map(repr, self.values)])


class Alternatives(NamedTuple):
    """A remedy that differs between Python and the command line by more than a name."""

    python: str
    command_line: str

    def __str__(self) -> str:
        return self.python


Part: TypeAlias = str | Argument | Alternatives


class Message(str):
    """A string in Python's wording. `+` keeps its parts, but an f-string would lose them."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, *parts: Part) -> "Message":
        message = cls("".join(map(str, parts)))
        message.parts = tuple(part for each in parts for part in parts_of(each))
        return message

    def __add__(self, other: str) -> "Message":
        return Message.of(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message.of(other, self)


def parts_of(text: Part) -> tuple[Part, ...]:
    return text.parts if isinstance(text, Message) else (text,)


def argument(name: str, *value: object) -> Message:
    """Return the name of an argument, or `name=value` if a value is given."""
    return Message.of(Argument(name, value))


def alternatives(python: str, command_line: str) -> Message:
    return Message.of(Alternatives(python, command_line))
