"""Sources that read a dataset."""

from ogive.fn._file_reader import file

__all__ = ["file"]
