"""Measuring data that can be read only once."""
