"""The stages of operators on a GPU, for the plans and terms of `kernels.stages`.

One launch serves a whole batch, however ragged. Its programs each take a tile of one sample, which
they find in a small table of jobs. A formula is a constant of the kernel, which walks it while it
is compiled.
"""
