"""How every kernel is compiled and cached."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba

_PACKAGE = Path(__file__).parent.parent
_SOURCES = sorted([*_PACKAGE.glob("kernels/*.py"), *_PACKAGE.glob("irt/*.py")])
SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

_ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract"}}
# Without Numba's runtime, a function cannot allocate. In return it counts no references to arrays,
# which takes a lock on memory that all threads share.
_NO_ALLOCATION = _ARITHMETIC | {"_nrt": False}
INLINED = _NO_ALLOCATION | {"forceinline": True}


def _compile[F: Callable[..., Any]](function: F, options: Mapping[str, object]) -> F:
    # Numba's cache watches only a function's own file, and kernels call across files.
    function.__qualname__ += f"_{SOURCE_HASH}"
    compiled = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # with no writable folder for a cache, each run compiles afresh
        compiled.enable_caching()
    return cast(F, compiled)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that may allocate arrays."""
    return _compile(function, _ARITHMETIC)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a part of a hot loop, which is inlined into its callers and cannot allocate."""
    return _compile(function, INLINED)


def not_inlined[F: Callable[..., Any]](function: F) -> F:
    """As `inlined`, but kept apart from its callers, so that they do not compete for registers."""
    return _compile(function, _NO_ALLOCATION)
