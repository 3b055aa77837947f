"""How every kernel is compiled and cached."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.compiler import Compiler

from .cache_repair import discard_broken_files

_PACKAGE = Path(__file__).parents[2]
_SOURCES = sorted([*_PACKAGE.glob("kernels/**/*.py"), *_PACKAGE.glob("irt/*.py")])
SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


_ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_ALLOCATING = _ARITHMETIC | {"_nrt": True}
# Without Numba's runtime, a function cannot allocate. In return it counts no references to arrays,
# which takes a lock on memory that all threads share.
_NO_ALLOCATION = _ARITHMETIC | {"_nrt": False}
_INLINED = _NO_ALLOCATION | {"forceinline": True}
_AS_A_PART = {"no_cpython_wrapper": True}
INLINED_PART = _INLINED | _AS_A_PART  # for overloads, which Python never calls


class _AnnouncingCompiler(Compiler):
    """Logs each kernel that was not in the cache, so that a command can show why it waits."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        logging.getLogger(__name__).info(function.__name__)
        return super().compile_extra(function)


def _cached[F: Callable[..., Any]](function: F, options: Mapping[str, object]) -> F:
    # Numba's cache watches only a function's own file, and kernels call across files.
    function.__qualname__ += f"_{SOURCE_HASH}"
    compiled = numba.njit(function, nogil=True, pipeline_class=_AnnouncingCompiler, **options)
    with suppress(RuntimeError):  # with no writable folder for a cache, each run compiles afresh
        compiled.enable_caching()
        discard_broken_files(compiled.stats.cache_path)
    return cast(F, compiled)


def _part[F: Callable[..., Any]](function: F, options: Mapping[str, object]) -> F:
    """Compiled code calls a form with no wrapper for Python, as that is much quicker to compile."""
    either: Any = partial(_cached(function, options))
    either.part = numba.njit(function, **options, **_AS_A_PART)  # its type holds it only weakly
    either._numba_type_ = numba.typeof(either.part)
    return cast(F, either)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It may allocate arrays."""
    return _cached(function, _ALLOCATING)


def allocating[F: Callable[..., Any]](function: F) -> F:
    """Compile a part of a kernel that allocates arrays."""
    return _part(function, _ALLOCATING)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a part of a hot loop, which is inlined into its callers and cannot allocate."""
    return _part(function, _INLINED)


def not_inlined[F: Callable[..., Any]](function: F) -> F:
    """As `inlined`, but kept apart from its callers, so that they do not compete for registers."""
    return _part(function, _NO_ALLOCATION)


@inlined
def signed(number: int | np.integer) -> int:
    """As a plain integer. Numba would compile a function again for a literal or an unsigned one."""
    return int(np.int64(number))


@inlined
def as_index(number: int) -> int:
    """A number that is not negative. The mask shows the compiler so, which spares Numba's check."""
    return number & (2**62 - 1)
