"""A PyMC model's log density as a plain function of one vector.

nutpie can compile a model itself, but takes a quarter of a minute over it on every run. The
functions that PyTensor compiles are cached on disk, and serve any data of the same kind.
"""

import timeit
from collections.abc import Mapping
from copy import copy
from typing import Self

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.graph import graph_replace, rewrite_graph
from pytensor.tensor import TensorVariable

from ...irt.maths import Floats, Tensor
from ..models.prior_set import described
from .compiled import as_function

MAX_DENSE = 2_500  # parameters; past this a dense matrix costs more than it saves


class Density:
    """Called with a point, gives the log density and its gradient there.

    The model's unconstrained parameters are `shift + scale @ point`. `shift` starts at the model's
    initial values. `scale` is symmetric, and only a diagonal if `dense` is false. The model's shared
    variables are read at each call, so new data of the same kind need no new density.
    """

    def __init__(self, model: pm.Model, dense: bool) -> None:
        self.model = model
        initial = model.initial_point()
        values = [initial[variable.name] for variable in model.value_vars]
        self.shift: Floats = np.concatenate([value.ravel() for value in values])
        self.dense = dense and len(self.shift) <= MAX_DENSE
        self.scale: Floats = (np.eye if self.dense else np.ones)(len(self.shift))
        self.is_whitened = False

        vector = pt.dvector("parameters")
        pieces = _pieces(model, vector, values)

        def of_vector(outputs: list[TensorVariable]) -> list[TensorVariable]:
            return list(graph_replace(outputs, pieces, strict=False))

        log_density = model.logp()

        def with_gradient() -> list[TensorVariable]:
            stable = rewrite_graph(log_density, include=["canonicalize", "stabilize"])
            parts = [part.ravel() for part in pt.grad(stable, model.value_vars)]
            return of_vector([stable, pt.concatenate(parts)])

        self._evaluate = as_function(vector, of_vector([log_density]), with_gradient)
        wanted = {variable.name for variable in (*model.free_RVs, *model.deterministics)}
        self._reported = [v for v in model.unobserved_value_vars if v.name in wanted]
        # Power-scaling is for top-level priors (Kallioinen et al. 2024), and raw_* are none.
        self._with_prior = [v for v in model.free_RVs if not v.name.startswith("raw_")]
        log_priors = model.logp(self._with_prior, jacobian=False, sum=False)
        reported = [*self._reported, *(part.sum() for part in log_priors)]
        self._report = as_function(vector, of_vector(reported))
        self._evaluate(self.shift.copy())  # to compile it here, and not in each chain's thread

    def scaled(self, vectors: Floats) -> Floats:
        return vectors @ self.scale if self.dense else vectors * self.scale

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self._evaluate(self.shift + self.scaled(point))
        return float(value), self.scaled(gradient)

    def given(self, data: Mapping[SharedVariable, Tensor]) -> Self:
        """A copy with the same `shift` and `scale`, and these values for some shared variables."""
        other = copy(self)
        other._evaluate = self._evaluate.given(data)
        return other

    def useful_cores(self) -> int:
        """Chains take turns at the GIL between gradients, so very quick ones are best run alone."""
        point = np.zeros(len(self.shift))
        seconds = min(timeit.repeat(lambda: self(point), number=1, repeat=5))
        return int(np.clip(seconds / 150e-6, 1, numba.config.NUMBA_NUM_THREADS))

    def groups(self, points: Floats) -> dict[str, xr.Dataset]:
        """ArviZ's `posterior` and `log_prior`, at points that are (chain, draw, parameter)."""
        chains, draws, _ = points.shape
        parameters = self.scaled(points)
        parameters += self.shift
        first = map(np.asarray, self._report(parameters[0, 0]))
        reports = [np.empty((chains, draws, *value.shape), value.dtype) for value in first]
        for place in np.ndindex(chains, draws):
            for report, value in zip(reports, self._report(parameters[place]), strict=True):
                report[place] = value
        arrays = iter(reports)
        sample_coords = {"chain": range(chains), "draw": range(draws)}
        posterior = xr.Dataset(coords=sample_coords)
        for variable in self._reported:
            named = self.model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
            dims = [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]
            posterior[variable.name] = (("chain", "draw", *dims), next(arrays))
        for dim, labels in self.model.coords.items():
            if labels and dim in posterior.dims:
                posterior[dim] = list(labels)
        log_prior = {v.name: (("chain", "draw"), next(arrays)) for v in self._with_prior}
        in_words = {v.name: described(v) for v in self._with_prior}
        return {"posterior": posterior, "log_prior": xr.Dataset(log_prior, sample_coords, in_words)}


def _pieces(
    model: pm.Model, flat: TensorVariable, values: list[Floats]
) -> dict[TensorVariable, TensorVariable]:
    """Each variable as a part of one vector. Sizes are data, so that they are not compiled in."""
    ends = pytensor.shared(np.cumsum([0, *(value.size for value in values)]))
    pieces = {}
    for place, (variable, value) in enumerate(zip(model.value_vars, values, strict=True)):
        piece = flat[ends[place] : ends[place + 1]] if value.ndim else flat[ends[place]]
        if value.ndim > 1:
            piece = piece.reshape(pytensor.shared(np.array(value.shape)), ndim=value.ndim)
        pieces[variable] = variable.type.filter_variable(piece)
    return pieces
