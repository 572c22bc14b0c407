"""The few kinds of work that operators lower to, each planned for a whole batch at once.

Planning is NumPy arithmetic on a row for each sample, so its cost hardly grows with the batch.
It ends in a `Launch`: a kernel from `emit`, and the table that the kernel walks.
`dispatch` gives the same stages on a GPU.
"""
