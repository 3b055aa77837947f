"""Hamiltonian Monte Carlo for a posterior that is nearly a standard normal.

Under that normal alone, position and momentum rotate, which is done exactly. Only the rest of the
log density is left to the leapfrog (Shahbaba, Lan, Johnson and Neal 2014, Statistics and Computing
24, 339). A quarter turn gives a fresh draw, and takes a few gradients however many parameters there
are. The Metropolis step keeps the posterior exact, whether or not it is normal.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..adaptive.loop import Progress, in_threads
from ..irt.maths import Floats
from .density import Density

_STEPS = (2, 3, 4, 6, 9)  # in a quarter turn; the fewest that are accepted often enough are used
_ROUND = 10  # draws; the work goes in short rounds, so that Ctrl-C is heard
_DIVERGENT = 1000.0  # an error in the energy, as for NUTS


class _State(NamedTuple):
    point: Floats
    log_density: float
    gradient: Floats


class _Draw(NamedTuple):
    """With ArviZ's names."""

    point: Floats
    lp: float
    energy: float
    acceptance_rate: float
    diverging: bool
    n_steps: int


class _Chain:
    def __init__(self, density: Density, random: np.random.Generator) -> None:
        self._density = density
        self._random = random
        self._state = self._at(random.uniform(-2, 2, len(density.shift)))
        self.draws: list[_Draw] = []

    def _at(self, point: Floats) -> _State:
        return _State(point, *self._density(point))

    def extend(self, steps: int, count: int) -> None:
        self.draws += [self._draw(steps) for _ in range(count)]

    def _draw(self, steps: int) -> _Draw:
        state = self._state
        momentum = self._random.standard_normal(len(state.point))
        energy = float(momentum @ momentum / 2 - state.log_density)
        angle = self._random.uniform(0.9, 1.2) * np.pi / 2 / steps
        cosine, sine = np.cos(angle), np.sin(angle)
        for _ in range(steps):
            # The normal's own gradient is -point, so gradient + point is that of the rest.
            momentum = momentum + angle / 2 * (state.gradient + state.point)
            turned = cosine * momentum - sine * state.point
            state = self._at(cosine * state.point + sine * momentum)
            momentum = turned + angle / 2 * (state.gradient + state.point)
        error = float(
            np.nan_to_num(momentum @ momentum / 2 - state.log_density - energy, nan=np.inf)
        )
        acceptance = float(np.exp(min(-error, 0)))
        if self._random.random() < acceptance:
            self._state = state
        point, log_density, _ = self._state
        return _Draw(point, log_density, energy, acceptance, error > _DIVERGENT, steps)


def run_split_chains(
    density: Density,
    tune: int,
    target_accept: float,
    draws: int,
    chains: int,
    seed: int,
    progress: Progress | None,
) -> tuple[Floats, xr.Dataset]:
    """The points by chain and draw, and their statistics. Each of `_STEPS` gets `tune` draws."""
    running = [_Chain(density, random) for random in np.random.default_rng(seed).spawn(chains)]

    def advance(steps: int, count: int) -> xr.Dataset:
        for done in range(0, count, _ROUND):
            more = min(_ROUND, count - done)
            in_threads(partial(_Chain.extend, steps=steps, count=more), running)
            if progress and count == draws:
                progress(done + more, count)
        by_field = zip(*(zip(*chain.draws[-count:], strict=True) for chain in running), strict=True)
        dims = ("chain", "draw", "parameter")
        arrays = zip(_Draw._fields, map(np.array, by_field), strict=True)
        variables = {name: (dims[: values.ndim], values) for name, values in arrays}
        return xr.Dataset(variables, {"chain": range(chains), "draw": range(count)})

    advance(_STEPS[-1], _ROUND)  # from the scattered starts into the posterior
    for steps in _STEPS:
        if advance(steps, tune)["acceptance_rate"].mean() >= target_accept:
            break
    drawn = advance(steps, draws)
    return drawn["point"].to_numpy(), drawn.drop_vars("point")
