"""Optimise a compiled function once, with all that it calls.

Numba would link, optimise and assemble again at each level of calls, which about doubles the first
run's wait. Here a function that Python never calls is a part, and is only put aside.

Numba has no option for this, so three of its methods are replaced for as long as `linked_once` runs.
"""

import gc
from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core.caching import Cache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

_OUR_NAMES = "_ZN14chaincat_bayes"  # as Numba mangles them


def _relink(module: Any, old: Linkage, new: Linkage) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage == old:
            function.linkage = new


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Part(_Library):
    _linking_libraries: list[JITCodeLibrary]
    _final_module: Any

    def finalize(self) -> None:
        """Numba's engine gets only the variables, whose addresses it asks for."""
        self._code = self._final_module
        _relink(self._code, Linkage.external, Linkage.weak_odr)  # another part may bring it too
        self._callees, self._linking_libraries = self._linking_libraries, []
        for callee in self._callees:
            self._reload_init.update(callee._reload_init)
        names = [variable.name for variable in self._code.global_variables]
        variables = [f'@"{name}" = common global ptr null' for name in names if "NumbaEnv" in name]
        empty = str(self._codegen._create_empty_module(self.name))
        self._final_module = parse_assembly("\n".join([empty, *variables]))
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """Its code, with all that it calls."""
        needed = [self]
        for part in needed:
            callees = part._callees if isinstance(part, _Part) else []
            needed += [callee for callee in dict.fromkeys(callees) if callee not in needed]
        module = self._code.clone()
        for part in needed[1:]:
            if isinstance(part, _Part):
                module.link_in(part._code, preserve=True)
        for finished in needed:  # last, as the linker takes from these only what is called by then
            if not isinstance(finished, _Part):
                module.link_in(finished._get_module_for_linking(), preserve=True)
        _relink(module, Linkage.weak_odr, Linkage.linkonce_odr)  # dropped if nothing calls it
        return module


class _Whole(_Library):
    def _optimize_final_module(self) -> None:
        """Our functions are kept apart unless `inlined`, as each copy would be optimised again."""
        for function in self._final_module.functions:
            is_inlined = any(b"alwaysinline" in attribute for attribute in function.attributes)
            if function.name.startswith(_OUR_NAMES) and not is_inlined:
                function.add_function_attribute("noinline")
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


_define_pipelines = Compiler.define_pipelines
_load_overload = Cache.load_overload
_save_overload = Cache.save_overload
# PyTensor caches each Op's function. A part has no machine code to write, so it is kept here.
_cached_parts: dict[tuple[str, Any], Any] = {}


def _define_with_library(compiler: Compiler) -> Any:
    gc.collect(0)  # the last function's syntax trees are cycles, and would add up to 200 MB
    state = compiler.state
    kind = _Part if state.flags.no_cpython_wrapper else _Whole
    state.library = kind(state.targetctx.codegen(), state.func_id.func_name)
    state.library.enable_object_caching()
    return _define_pipelines(compiler)


def _load(cache: Cache, signature: Any, context: Any) -> Any:
    kept = _cached_parts.get((cache._cache_file._index_path, signature))
    if kept is None:
        return _load_overload(cache, signature, context)
    # Each user needs its own entry point, as Numba forgets one when any of its users is freed.
    entry_point = context.get_executable(kept.library, kept.fndesc, kept.environment)
    return kept._replace(entry_point=entry_point)


def _save(cache: Cache, signature: Any, compiled: Any) -> None:
    if isinstance(compiled.library, _Part):
        _cached_parts[cache._cache_file._index_path, signature] = compiled._replace(metadata=None)
    else:
        _save_overload(cache, signature, compiled)


def _in_large_frame[Result](work: Callable[[], Result]) -> Result:
    """CPython maps and unmaps 16 KB of stack whenever calls cross the end of the last such piece.

    Numba's deep calls do so 300,000 times in a first run. A large frame brings one large piece.
    """
    return work()


_in_large_frame.__code__ = _in_large_frame.__code__.replace(co_stacksize=2**17)


def linked_once[Result](work: Callable[[], Result]) -> Result:
    """Do something for which Numba compiles. No other thread compiles meanwhile."""
    with global_compiler_lock:
        before = Compiler.define_pipelines, Cache.load_overload, Cache.save_overload
        Compiler.define_pipelines = _define_with_library
        Cache.load_overload = _load
        Cache.save_overload = _save
        try:
            return _in_large_frame(work)
        finally:
            Compiler.define_pipelines, Cache.load_overload, Cache.save_overload = before
