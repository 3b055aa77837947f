"""How every kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]

SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # Numba's cache watches only a function's own file, and kernels call across files.
    function.__qualname__ += f"_{SOURCE_HASH}"
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # with no writable folder for a cache, each run compiles afresh
        compiled.enable_caching()
    return cast(F, compiled)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that may allocate arrays."""
    return _compile(function)


def step[F: Callable[..., Any]](function: F) -> F:
    """Compile a function of a hot loop: inlined into its callers, and unable to allocate.

    It counts no references to arrays. Counting takes a lock on memory that all threads share.
    """
    return _compile(function, _nrt=False, forceinline=True)


def side_step[F: Callable[..., Any]](function: F) -> F:
    """As `step`, but kept apart from its callers, so that they do not compete for registers."""
    return _compile(function, _nrt=False)
