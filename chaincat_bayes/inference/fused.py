"""Let a compiled log likelihood, which also gives its gradient, stand in a PyMC model."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from ..kernels.compiling import SOURCE_HASH

_KERNELS: dict[str, Callable[..., Any]] = {}


class Fused(Op):
    """Calls `kernel(parameters, *data)` for a value and its gradient in `parameters`."""

    __props__ = ("name",)

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self.name = kernel.__name__
        _KERNELS[self.name] = kernel

    def make_node(self, parameters: Any, *data: Any) -> Any:
        # Constants would be compiled in, and every new data set would compile again.
        arrays = [x if isinstance(x, pt.TensorVariable) else pytensor.shared(x) for x in data]
        inputs = [pt.as_tensor(parameters).astype("float64"), *arrays]
        return Apply(self, inputs, [pt.dscalar(), inputs[0].type()])

    def perform(self, node: Any, inputs: Sequence[Any], outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = _KERNELS[self.name](*inputs)

    def infer_shape(self, *context: Any) -> list[Any]:
        return [(), context[-1][0]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("This likelihood has no second derivatives.")
        return [cotangents[0] * outputs[1], *(DisconnectedType()() for _ in inputs[1:])]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[place == 0] * 2 for place in range(len(node.inputs))]


@register_funcify_default_op_cache_key(Fused)
def _to_numba(op: Fused, **_: Any) -> tuple[Any, int]:
    kernel = _KERNELS[op.name]

    @numba_njit
    def call(*inputs: Any) -> Any:
        return kernel(*inputs)

    return call, int(SOURCE_HASH, 16)  # PyTensor's cache does not look at a kernel's source
