"""The primitives as Triton kernels, for tensors on a GPU. Imported on first use."""

from ogive.core.errors import missing_extra

try:
    import triton  # noqa: F401
except ImportError as error:
    raise missing_extra("CUDA tensors need Triton", "cuda") from error
