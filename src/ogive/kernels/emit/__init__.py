"""CPU kernels that are written while the program runs, one for each fused stage.

A stage's kernel depends on its whole chain of operators, dtypes and strides, so it cannot be
compiled ahead. Numba would take seconds for each; LLVM, driven directly, takes tens of
milliseconds. `values` and `code` are the language, and `machine` compiles it.
"""
