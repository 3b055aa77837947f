"""Functions that serve NumPy arrays and PyTensor variables alike, and in kernels/ Numba too.

SciPy has some of them for NumPy, but importing it would add a fifth to a short command's time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Tensor = Any  # a NumPy array, a PyTensor variable or a number: they share no static type


def exp(x: Tensor) -> Tensor:
    if hasattr(x, "exp"):
        return x.exp()
    return np.exp(np.minimum(x, 700.0))  # more would overflow


def log(x: Tensor) -> Tensor:
    return x.log() if hasattr(x, "log") else np.log(x)


def sqrt(x: Tensor) -> Tensor:
    return x**0.5


def expit(x: Tensor) -> Tensor:
    """The logistic function, for an `ItemModel` of your own.

    Args:
        x: A number, a NumPy array or a PyTensor variable.

    Returns:
        1 / (1 + exp(-x)), of the same kind.
    """
    return 1 / (1 + exp(-x))


def log_expit(x: Floats) -> Floats:
    return np.asarray(-np.logaddexp(0, -x))
