"""The CPU's fixed kernels, in the subset of Python that `docs/kernels.md` describes.

A "slice" is the set of values that gives one result. A "view" is a block of values with the axes
(outer, slice, inner). A "tile" is a small buffer of keys (see `kernels.coding`) that stays in
cache, and a "lane" is one element of a SIMD vector.
"""
