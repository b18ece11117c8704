"""NumPy arrays as Flower's ``Array``, which holds an ``.npy`` file.

NumPy parses such a file's header as Python, which takes longer than a small model's training step.
"""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from flwr.app import Array
from numpy.typing import NDArray


def to_array(values: NDArray[Any]) -> Array:
    content = _header(values.dtype.name, values.shape) + values.tobytes()
    return Array(values.dtype.name, values.shape, "numpy.ndarray", content)


def to_numpy(array: Array) -> NDArray[Any]:
    """It may be a read-only view of the array's bytes."""
    if array.dtype in {"float16", "float32", "float64"}:
        header = _header(array.dtype, tuple(array.shape))
        if array.data.startswith(header):
            return np.frombuffer(array.data, array.dtype, offset=len(header)).reshape(array.shape)
    return array.numpy()


@lru_cache(1024)
def _header(dtype: str, shape: tuple[int, ...]) -> bytes:
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()
