"""Reading inside a graph."""

from ogive.fn.io import file

__all__ = ["file"]
