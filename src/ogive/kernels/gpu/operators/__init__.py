"""The stages of operators on a GPU, with the same terms and arguments as `kernels.stages`.

One launch processes a whole batch, even a ragged one. Each program takes one tile of one sample,
which it looks up in a small table of jobs. A formula is a compile-time constant of the kernel,
which Triton unrolls.
"""
