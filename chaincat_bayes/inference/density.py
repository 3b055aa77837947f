"""A PyMC model's log density as a plain function of one vector.

nutpie can compile a model itself, but takes a quarter of a minute over it on every run. The
functions that PyTensor compiles are cached on disk, and serve any data of the same kind.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import graph_replace, rewrite_graph

from ..kernels.compiling import Floats

MAX_DENSE = 2_500  # parameters; past this a dense matrix costs more than it saves


class Density:
    """Called with a point, gives the log density and its gradient there.

    The model's unconstrained parameters are `shift + scale @ point`. `shift` starts at the model's
    initial values. `scale` is symmetric, and only a diagonal if `dense` is false.
    """

    def __init__(self, model: Any, dense: bool) -> None:
        self._model, initial = model, model.initial_point()
        values = [initial[variable.name] for variable in model.value_vars]
        self.shift: Floats = np.concatenate([value.ravel() for value in values])
        self.dense = dense and len(self.shift) <= MAX_DENSE
        self.scale: Floats = (np.eye if self.dense else np.ones)(len(self.shift))

        point, shift = pt.dvectors("point", "shift")
        scale = pt.tensor("scale", shape=(None,) * self.scale.ndim)
        times = pt.dot if self.dense else pt.mul
        self._inputs = [point, shift, scale]
        self._pieces = _pieces(model, shift + times(scale, point), values)

        log_density = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
        gradient = pt.concatenate([part.ravel() for part in pt.grad(log_density, model.value_vars)])
        self._evaluate = self._compile([log_density, times(scale, gradient)])
        wanted = {variable.name for variable in (*model.free_RVs, *model.deterministics)}
        self._reported = [v for v in model.unobserved_value_vars if v.name in wanted]
        self._report = self._compile(self._reported)

    def _compile(self, outputs: list[Any]) -> Callable[[Floats], Any]:
        outputs = graph_replace(outputs, self._pieces, strict=False)
        function = compile_graph(self._inputs, outputs, mode="NUMBA")
        data = [shared.get_value() for shared in function.get_shared()]
        # The bare Numba function keeps no state, so chains can share it once it lets go of the GIL.
        bare = function.vm.jit_fn
        bare.targetoptions["nogil"] = True

        def call(point: Floats) -> Any:
            return bare(point, self.shift, self.scale, *data)

        call(np.zeros(len(self.shift)))
        return call

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self._evaluate(point)
        return float(value), gradient

    def posterior(self, points: Floats) -> xr.Dataset:
        """The model's variables, labelled, at points that are (chain, draw, parameter)."""
        reports = [self._report(point.copy()) for point in points.reshape(-1, points.shape[-1])]
        variables = {}
        coords: dict[str, Any] = {"chain": range(len(points)), "draw": range(points.shape[1])}
        for variable, values in zip(self._reported, zip(*reports, strict=True), strict=True):
            named = self._model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
            dims = [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]
            shape = (*points.shape[:2], *np.shape(values[0]))
            variables[variable.name] = (("chain", "draw", *dims), np.reshape(values, shape))
            coords |= {d: list(labels) for d in dims if (labels := self._model.coords.get(d))}
        return xr.Dataset(variables, coords)


def _pieces(model: Any, flat: Any, values: list[Floats]) -> dict[Any, Any]:
    """Each variable as a part of one vector. Sizes are data, so that they are not compiled in."""
    ends = pytensor.shared(np.cumsum([0, *(value.size for value in values)]))
    pieces = {}
    for place, (variable, value) in enumerate(zip(model.value_vars, values, strict=True)):
        piece = flat[ends[place] : ends[place + 1]] if value.ndim else flat[ends[place]]
        if value.ndim > 1:
            piece = piece.reshape((-1, *value.shape[1:]))
        pieces[variable] = variable.type.filter_variable(piece)
    return pieces
