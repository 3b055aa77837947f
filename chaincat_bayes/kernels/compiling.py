"""How every kernel is compiled and cached."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite.binding import Linkage, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_PACKAGE = Path(__file__).parent.parent
_SOURCES = sorted([*_PACKAGE.glob("kernels/*.py"), *_PACKAGE.glob("irt/*.py")])
SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


class _Unfinished(JITCodeLibrary):
    """Code that is only linked into a whole kernel, and is optimised and assembled there.

    Numba would otherwise link, optimise and assemble again at each level of calls, which about
    doubles the first run's wait.
    """

    _linking_libraries: list[JITCodeLibrary]
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        """Put the code aside. Numba's engine gets only the variables, whose addresses it asks for."""
        self._code = self._final_module
        self._callees, self._linking_libraries = self._linking_libraries, []
        names = [variable.name for variable in self._code.global_variables]
        variables = [f'@"{name}" = common global ptr null' for name in names if "NumbaEnv" in name]
        empty = str(self._codegen._create_empty_module(self.name))
        self._final_module = parse_assembly("\n".join([empty, *variables]))
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """Its code, with all that it calls."""
        needed = [self]
        for part in needed:
            callees = part._callees if isinstance(part, _Unfinished) else []
            needed += [callee for callee in dict.fromkeys(callees) if callee not in needed]
        module = self._code.clone()
        for part in needed[1:]:
            if isinstance(part, _Unfinished):
                module.link_in(part._code, preserve=True)
        for finished in needed:  # last, as the linker takes from these only what is called by then
            if not isinstance(finished, _Unfinished):
                module.link_in(finished._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # another part may bring it too
        return module


class _PartCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), "part")
        return super().define_pipelines()


_ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
# Without Numba's runtime, a function cannot allocate. In return it counts no references to arrays,
# which takes a lock on memory that all threads share.
_NO_ALLOCATION = _ARITHMETIC | {"_nrt": False}
_INLINED = _NO_ALLOCATION | {"forceinline": True}
_AS_A_PART = {"no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
INLINED_PART = _INLINED | _AS_A_PART  # for overloads, which Python never calls


class _AnnouncingCompiler(Compiler):
    """Logs each kernel that was not in the cache, so that a command can show why it waits."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        logging.getLogger(__name__).info(function.__name__)
        return super().compile_extra(function)


def _compile[F: Callable[..., Any]](function: F, options: Mapping[str, object]) -> F:
    """Python calls a whole kernel, which is cached. Compiled code calls it as a part."""
    # Numba's cache watches only a function's own file, and kernels call across files.
    function.__qualname__ += f"_{SOURCE_HASH}"
    compiled = partial(numba.njit, function, nogil=True, **options)
    whole = compiled(pipeline_class=_AnnouncingCompiler)
    with suppress(RuntimeError):  # with no writable folder for a cache, each run compiles afresh
        whole.enable_caching()
    part = compiled(**_AS_A_PART)
    either: Any = partial(whole)
    either.part = part  # its type holds it only weakly
    either._numba_type_ = numba.typeof(part)
    return cast(F, either)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that may allocate arrays."""
    return _compile(function, _ARITHMETIC)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a part of a hot loop, which is inlined into its callers and cannot allocate."""
    return _compile(function, _INLINED)


def not_inlined[F: Callable[..., Any]](function: F) -> F:
    """As `inlined`, but kept apart from its callers, so that they do not compete for registers."""
    return _compile(function, _NO_ALLOCATION)
