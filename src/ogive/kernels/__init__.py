"""The few primitives that touch every value.

`cpu/` and `gpu/` hold the kernels, and `backend` chooses between them. `coding`, `methods`, `pages`
and `tables` define the data that plans and kernels exchange.
"""
