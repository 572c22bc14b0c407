"""Datasets that grow: a saved meter that knows its inputs, for `--state` and `ogive merge`."""
