"""Reading files that are named inside a graph."""

from ogive.fn._file_contents import read

__all__ = ["read"]
