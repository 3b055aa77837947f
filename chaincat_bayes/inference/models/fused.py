"""Let a compiled log likelihood, which also gives its gradient, stand in a PyTensor graph."""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.raise_op import Assert
from pytensor.tensor import TensorVariable

from ...irt.maths import Floats
from ...kernels.jit.compiling import SOURCE_HASH
from ...kernels.likelihood.bifactor import bifactor_likelihood
from ...kernels.likelihood.chained import chain_likelihood
from ...kernels.likelihood.complete import complete_likelihood
from ...kernels.likelihood.growth_op import growth_likelihood
from ...kernels.likelihood.marginal import marginal_likelihood

# An Op holds only its kernel's name, so that it can be pickled and its compiled graph cached.
_KERNELS: dict[str, Callable[..., tuple[Floats, ...]]] = {
    "marginal": marginal_likelihood,
    "complete": complete_likelihood,
    "bifactor": bifactor_likelihood,
    "growth": growth_likelihood,
    "chain": chain_likelihood,
}
_equally_weighted = Assert("This likelihood has a gradient only for the plain sum over students.")


def log_likelihood_by_student(
    kernel: str, parameters: Sequence[TensorVariable], data: Sequence[object]
) -> TensorVariable:
    """Call `kernel(*parameters, *data)`, which also gives the gradient of the sum in each parameter."""
    # As constants the data would be compiled in, and every new data set would compile again.
    shared = [x if isinstance(x, TensorVariable) else pytensor.shared(np.asarray(x)) for x in data]
    inputs = [pt.as_tensor(parameter).astype("float64") for parameter in parameters]
    by_student, *_ = _Fused(kernel, len(parameters))(*inputs, *shared)
    return by_student


class _Fused(Op):
    __props__ = ("kernel", "parameters")

    def __init__(self, kernel: str, parameters: int) -> None:
        self.kernel = kernel
        self.parameters = parameters

    def make_node(self, *inputs: TensorVariable) -> Apply:
        gradients = [parameter.type() for parameter in inputs[: self.parameters]]
        return Apply(self, inputs, [pt.dvector(), *gradients])

    def perform(self, node: Apply, inputs: Sequence[Floats], outputs: list[list[Floats]]) -> None:
        for cell, value in zip(outputs, _KERNELS[self.kernel](*inputs), strict=True):
            cell[0] = value

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[TensorVariable],
    ) -> list[TensorVariable]:
        weights, *of_gradients = cotangents
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in of_gradients):
            raise NotImplementedError("This likelihood has no second derivatives.")
        weight = _equally_weighted(weights[0], pt.all(pt.eq(weights, weights[0])))
        _, *gradients = outputs
        of_data = [DisconnectedType()() for _ in inputs[self.parameters :]]
        return [weight * gradient for gradient in gradients] + of_data

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[place < self.parameters] * len(node.outputs) for place in range(len(node.inputs))]


@register_funcify_default_op_cache_key(_Fused)
def _to_numba(op: _Fused, **_: object) -> tuple[Callable[..., tuple[Floats, ...]], int]:
    kernel = _KERNELS[op.kernel]

    @numba_njit
    def call(*inputs: Floats) -> tuple[Floats, ...]:
        return kernel(*inputs)

    return call, int(SOURCE_HASH, 16)  # PyTensor's cache does not look at a kernel's source
