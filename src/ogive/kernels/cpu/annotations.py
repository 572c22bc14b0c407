"""Type annotations for the array arguments of kernels.

Each alias carries a function that maps the dtype a kernel is compiled for to the array's type.
"""

from typing import Annotated, TypeAlias

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT32, FLOAT64, INT16, INT64, UINT8, UINT32, Array
from ogive.kernels.coding import key_dtype
from ogive.kernels.compiler.arguments import ArrayType

# These have three axes with any strides. They are read-only, and indexed by byte offset.
Values: TypeAlias = Annotated[Array, lambda dtype: ArrayType(3, dtype, strided=True)]
AnyValues: TypeAlias = Annotated[Array, lambda _: ArrayType(3, None, strided=True)]
Mask: TypeAlias = Annotated[Array, lambda _: ArrayType(3, BOOL, strided=True)]
Singles: TypeAlias = Annotated[Array, lambda _: ArrayType(3, FLOAT32, strided=True)]
Doubles: TypeAlias = Annotated[Array, lambda _: ArrayType(3, FLOAT64, strided=True)]

# These are contiguous.
Keys: TypeAlias = Annotated[Array, lambda dtype: ArrayType(1, dtypes.of(key_dtype(dtype)))]
Stored: TypeAlias = Annotated[Array, lambda dtype: ArrayType(1, dtypes.of(dtype.storage))]
Bytes: TypeAlias = Annotated[Array, lambda _: ArrayType(1, UINT8)]
Shorts: TypeAlias = Annotated[Array, lambda _: ArrayType(1, INT16)]
Counters: TypeAlias = Annotated[Array, lambda _: ArrayType(1, UINT32)]
Ints: TypeAlias = Annotated[Array, lambda _: ArrayType(1, INT64)]
Floats: TypeAlias = Annotated[Array, lambda _: ArrayType(1, FLOAT64)]
IntTable: TypeAlias = Annotated[Array, lambda _: ArrayType(2, INT64)]
FloatTable: TypeAlias = Annotated[Array, lambda _: ArrayType(2, FLOAT64)]
