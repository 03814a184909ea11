"""Names for the array types that kernels take."""

import numpy as np
from numpy.typing import NDArray

UInt16Array = NDArray[np.uint16]
UInt32Array = NDArray[np.uint32]
UInt64Array = NDArray[np.uint64]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

Int = int | np.int64
"""Inside a kernel the two are one type."""
