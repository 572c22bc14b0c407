"""CPU planners for the few kinds of stage that operators are lowered to.

A stage is planned for a whole batch at once, by NumPy arithmetic on one row per sample, so the cost
hardly grows with the batch. The result is a `Launch`: a kernel from `emit`, and the table of jobs
that it loops over. `kernels.backend` chooses between these planners and a GPU's.
"""
