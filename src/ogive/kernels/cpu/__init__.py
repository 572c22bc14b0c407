"""Numba kernels on portable vectors."""
