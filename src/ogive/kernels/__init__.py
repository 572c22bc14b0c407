"""The few primitives that touch every value.

Plans reach them through `scan` and `finish`; `coding`, `methods`, `pages` and `tables` define
what passes between the two sides. `cpu/` and `gpu/` hold the kernels themselves.
"""
