"""A frozen, keyword-only record for the objects that every call makes."""

from typing import Any, NoReturn, Self, dataclass_transform


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Record:
    """Declare fields as in a dataclass. Only the type checker verifies their names.

    A frozen dataclass takes four times as long to make, which would slow a small call by a third.

    >>> class Window(Record):
    ...     size: int
    ...     step: int = 1
    >>> Window(size=4).replace(step=2)
    Window(size=4, step=2)
    """

    def __init__(self, **fields: Any) -> None:
        object.__setattr__(self, "__dict__", fields)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, and all the others as they are."""
        other = object.__new__(type(self))
        object.__setattr__(other, "__dict__", self.__dict__ | changes)
        return other

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is frozen; use replace({name}=...)")

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"
