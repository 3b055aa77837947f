"""A PyTensor graph as a plain function of one vector, which is compiled once for all data of its kind.

PyTensor keeps compiled code on disk, but takes seconds to find out which code a graph needs. So its
functions are kept too, in memory and on disk, for the next model whose graph is the same but for its
shared variables.
"""

import hashlib
import pickle
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple, Self

import numpy as np
import pytensor
from pymc.pytensorf import compile as compile_graph
from pytensor.compile import Function, SharedVariable
from pytensor.graph import Constant, ancestors, clone_replace, graph_inputs
from pytensor.graph.basic import Variable, equal_computations
from pytensor.tensor import TensorVariable

from ...data.files import write_whole
from ...irt.maths import Floats, Tensor
from ...kernels.jit.cache_repair import discard_broken_files

discard_broken_files(str(pytensor.config.base_compiledir / "numba"))
_FOLDER = pytensor.config.base_compiledir / "chaincat_bayes"
_LARGEST_CONSTANT = 20  # numbers
_LIBRARIES = [sys.version, *map(version, ["numpy", "pytensor", "pymc"])]


class _Graph(NamedTuple):
    """A copy with a plain input in place of each shared variable, and so without their data."""

    inputs: list[Variable]
    outputs: list[Variable]

    @classmethod
    def of(
        cls, vector: TensorVariable, data: Sequence[SharedVariable], outputs: list[TensorVariable]
    ) -> Self:
        plain = {shared: shared.type() for shared in data}
        return cls([vector, *plain.values()], clone_replace(outputs, plain))

    def equals(self, other: "_Graph") -> bool:
        types = [
            [variable.type for variable in (*each.inputs, *each.outputs)] for each in (self, other)
        ]
        if types[0] != types[1] or len(self.inputs) != len(other.inputs):
            return False
        return bool(equal_computations(self.outputs, other.outputs, self.inputs, other.inputs))

    @property
    def constants(self) -> list[Floats]:
        return [each.data for each in ancestors(self.outputs) if isinstance(each, Constant)]

    def file_name(self) -> str:
        """Equal graphs have the same name. Others seldom do."""
        nodes = [
            variable.owner.op if variable.owner else variable.type
            for variable in ancestors(self.outputs)
        ]
        description = str([_LIBRARIES, list(map(str, nodes)), self.constants])
        return f"{hashlib.sha256(description.encode()).hexdigest()[:24]}.pickle"


def _function_of(graph: _Graph) -> Function:
    path = _FOLDER / graph.file_name()
    # The file may be missing or damaged, or hold an Op of a user's that is no longer defined.
    with suppress(Exception):
        stored_graph, function = pickle.loads(path.read_bytes())
        if graph.equals(stored_graph):
            return function
    function = compile_graph(*graph, mode="NUMBA", on_unused_input="ignore")
    # A user's model may have the answers as a constant, and those must not be left on disk.
    if max(map(np.size, graph.constants), default=0) > _LARGEST_CONSTANT:
        return function
    # A user's Op may not pickle, and the folder may not be writable.
    with suppress(Exception):
        _FOLDER.mkdir(exist_ok=True)
        write_whole(path, pickle.dumps((graph, function)), private=True)
    return function


class _Compiled(NamedTuple):
    graph: _Graph
    is_derived: bool
    function: Callable[..., Sequence[Floats]]


_RECENT: deque[_Compiled] = deque(maxlen=64)


class VectorFunction(NamedTuple):
    """It reads the shared variables at each call, and threads may share it."""

    bare: Callable[..., Sequence[Floats]]
    storage: dict[SharedVariable, list[Tensor]]  # each list holds one value

    def __call__(self, vector: Floats) -> Sequence[Floats]:
        return self.bare(vector, *[cell[0] for cell in self.storage.values()])

    def given(self, data: Mapping[SharedVariable, Tensor]) -> Self:
        """The same function, with these values in place of some shared variables' own."""
        cells = {shared: [shared.type.filter(value)] for shared, value in data.items()}
        return self._replace(storage=self.storage | cells)


def as_function(
    vector: TensorVariable,
    outputs: list[TensorVariable],
    derive: Callable[[], list[TensorVariable]] | None = None,
) -> VectorFunction:
    """The `outputs`, as a function of the `vector`.

    With `derive`, it computes what that gives, such as the outputs and their gradient. That must
    depend on nothing but the `outputs`.
    """
    data = [variable for variable in graph_inputs(outputs) if isinstance(variable, SharedVariable)]
    graph = _Graph.of(vector, data, outputs)
    alike = [each for each in list(_RECENT) if each.is_derived == bool(derive)]
    compiled = next((each for each in alike if graph.equals(each.graph)), None)
    if compiled is None:
        function = _function_of(_Graph.of(vector, data, derive()) if derive else graph)
        # The bare Numba function keeps no state, so chains can share it once it lets go of the GIL.
        bare = function.vm.jit_fn
        bare.targetoptions["nogil"] = True
        compiled = _Compiled(graph, bool(derive), bare)
        _RECENT.append(compiled)
    return VectorFunction(compiled.function, {shared: shared.container.storage for shared in data})
