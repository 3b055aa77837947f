"""A PyTensor graph as a plain function of one vector, which is compiled once for all data of its kind.

PyTensor keeps compiled code on disk, but takes seconds to find out which code a graph needs. So the
functions are also kept here, for the next model whose graph is the same but for its shared variables.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import pytensor
from pymc.pytensorf import compile as compile_graph
from pytensor.compile import SharedVariable
from pytensor.graph import clone_replace, graph_inputs
from pytensor.graph.basic import Variable, equal_computations
from pytensor.tensor import TensorVariable

from ...irt.maths import Floats
from ...kernels.jit.cache_repair import discard_broken_files

discard_broken_files(str(pytensor.config.base_compiledir / "numba"))


class _Graph(NamedTuple):
    """A copy with a plain input in place of each shared variable, so that it holds no data."""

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


class _Compiled(NamedTuple):
    graph: _Graph
    is_derived: bool
    function: Callable[..., Sequence[Floats]]
    data_places: list[int]  # of the function's later arguments, among the graph's shared variables


_RECENT: deque[_Compiled] = deque(maxlen=64)


def as_function(
    vector: TensorVariable,
    outputs: list[TensorVariable],
    derive: Callable[[], list[TensorVariable]] | None = None,
) -> Callable[[Floats], Sequence[Floats]]:
    """The function reads the shared variables at each call, and threads may share it.

    With `derive`, it computes what that gives, such as the outputs and their gradient. That must
    depend on nothing but the `outputs`.
    """
    data = [variable for variable in graph_inputs(outputs) if isinstance(variable, SharedVariable)]
    graph = _Graph.of(vector, data, outputs)
    alike = [each for each in list(_RECENT) if each.is_derived == bool(derive)]
    compiled = next((each for each in alike if graph.equals(each.graph)), None)
    if compiled is None:
        function = compile_graph([vector], derive() if derive else outputs, mode="NUMBA")
        # The bare Numba function keeps no state, so chains can share it once it lets go of the GIL.
        bare = function.vm.jit_fn
        bare.targetoptions["nogil"] = True
        compiled = _Compiled(
            graph, bool(derive), bare, list(map(data.index, function.get_shared()))
        )
        _RECENT.append(compiled)
    bare = compiled.function
    storage = [data[place].container.storage for place in compiled.data_places]

    def call(values: Floats) -> Sequence[Floats]:
        found: Sequence[Floats] = bare(values, *[cell[0] for cell in storage])
        return found

    return call
