"""Pruning by magnitude, for tensors in memory and for checkpoints alike.

`choice` selects the tensors, `rule` finds the threshold and how many weights each piece loses, and
`cuts` zeroes them. `stored` applies all this to a checkpoint on disk. `omitted` writes the note
about weights that the default selection leaves out. For an N:M pattern, `patterns` takes the place
of `rule`, and `input_axes` finds the axis along which each tensor is pruned.
"""
