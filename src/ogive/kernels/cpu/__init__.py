"""The CPU's fixed kernels, in the subset of Python that `docs/kernels.md` describes."""
