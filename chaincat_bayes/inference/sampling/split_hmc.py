"""Hamiltonian Monte Carlo for a posterior that is nearly a standard normal.

Under that normal alone, position and momentum rotate, which is done exactly. Only the rest of the
log density is left to the leapfrog (Shahbaba, Lan, Johnson and Neal 2014, Statistics and Computing
24, 339). A quarter turn gives a fresh draw, and takes a few gradients however many parameters there
are. The Metropolis step keeps the posterior exact, whether or not it is normal.

Nor does that step need the gradients to be exact, so long as they depend on the position alone
(Rasmussen 2003, Bayesian Statistics 7, 651). A model may therefore offer `RoughGradients`.

The standard normal is in z, which skewed.py maps to the density's own coordinates.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...adaptive.loop import Progress, in_threads
from ...irt.maths import Floats
from .density import Density
from .skewed import SkewedNormal

_STEPS = (1, 2, 3, 4, 6, 9)  # in a quarter turn
_ROUGH_STEPS = (5,)  # rough ones cost little beside the exact density at their end
_TARGET_ACCEPT = 0.85
_ROUGH_TARGET_ACCEPT = 0.8  # any lower, and a chain sticks for long enough to undo the saving
_DOUBTFUL_RATES = (0.75, 0.9)  # of acceptance; between these, a short trial cannot decide
_ROUND = 20  # draws; the work goes in short rounds, so that Ctrl-C is heard
_DIVERGENT = 1000.0  # an error in the energy, as for NUTS


class RoughGradients(NamedTuple):
    """A density's quick stand-ins, which both give the same approximate gradient."""

    on_the_way: Density  # its log density is not used
    at_the_end: Density  # its log density is exact


class _State(NamedTuple):
    point: Floats
    log_density: float
    gradient: Floats


class _Draw(NamedTuple):
    """Its statistics have ArviZ's names."""

    point: Floats
    energy: float
    acceptance_rate: float
    diverging: bool
    n_steps: int
    lp: float


class _Chain:
    def __init__(
        self, on_the_way: Density, at_the_end: Density, random: np.random.Generator
    ) -> None:
        self._on_the_way = on_the_way
        self._at_the_end = at_the_end
        self._random = random
        start = random.uniform(-2, 2, len(at_the_end.shift))
        self._state = _State(start, *at_the_end(start))
        self.draws: list[_Draw] = []
        self.gradients: list[Floats] = []  # at the draws of the last call alone, to save memory

    def extend(self, skewed: SkewedNormal, steps: int, count: int) -> None:
        self.gradients = []
        with np.errstate(over="ignore", invalid="ignore"):  # a divergence is counted
            for _ in range(count):
                self.draws.append(self._draw(skewed, steps))
                self.gradients.append(self._state.gradient)

    def _draw(self, skewed: SkewedNormal, steps: int) -> _Draw:
        state = self._state
        z = skewed.z_of(state.point)
        log_density, gradient = skewed.in_z(z, state.log_density, state.gradient)
        momentum = self._random.standard_normal(len(z))
        energy = float(momentum @ momentum / 2 - log_density)
        angle = self._random.uniform(0.9, 1.2) * math.pi / 2 / steps
        cosine, sine = math.cos(angle), math.sin(angle)
        # The normal's own gradient is -z, so this is that of the rest.
        half_kick = angle / 2 * (gradient + z)
        for density in [*[self._on_the_way] * (steps - 1), self._at_the_end]:
            momentum = momentum + half_kick
            z, momentum = cosine * z + sine * momentum, cosine * momentum - sine * z
            point = skewed.point_at(z)
            state = _State(point, *density(point))
            log_density, gradient = skewed.in_z(z, state.log_density, state.gradient)
            half_kick = angle / 2 * (gradient + z)
            momentum = momentum + half_kick
        error = float(momentum @ momentum / 2 - log_density - energy)
        error = math.inf if math.isnan(error) else error
        acceptance = math.exp(min(-error, 0))
        if self._random.random() < acceptance:
            self._state = state
            energy += error
        point, lp, _ = self._state
        return _Draw(point, energy, acceptance, error > _DIVERGENT, steps, lp)


class SplitChains:
    """Chains on a whitened density. `tune` them, and then `extend` them as often as need be."""

    def __init__(
        self, density: Density, chains: int, seed: int, rough: RoughGradients | None = None
    ) -> None:
        streams = np.random.default_rng(seed).spawn(chains)
        on_the_way, at_the_end = rough or (density, density)
        self._chains = [_Chain(on_the_way, at_the_end, random) for random in streams]
        self._threads = at_the_end.useful_cores()
        self._choices = _ROUGH_STEPS if rough else _STEPS
        self._target_accept = _ROUGH_TARGET_ACCEPT if rough else _TARGET_ACCEPT
        self._skewed = SkewedNormal.standard(len(density.shift))
        self._steps = _STEPS[-1]

    def _advance(self, count: int) -> None:
        work = partial(_Chain.extend, skewed=self._skewed, steps=self._steps, count=count)
        in_threads(work, self._chains, self._threads)

    def _try_out(self, steps: int, count: int) -> list[_Draw]:
        """Draws that are not kept."""
        self._steps = steps
        self._advance(count)
        draws = [draw for chain in self._chains for draw in chain.draws]
        for chain in self._chains:
            chain.draws.clear()
        return draws

    def tune(self) -> bool:
        """Find the fewest steps that are accepted often enough. Gives whether any are."""
        self._try_out(_STEPS[-1], 2)  # from the scattered starts into the posterior
        points = np.array([draw.point for draw in self._try_out(4, _ROUND)])
        gradients = np.concatenate([chain.gradients for chain in self._chains])
        with np.errstate(all="ignore"):
            self._skewed = SkewedNormal.nearest(points, gradients)
        if not np.isfinite(self._skewed.mean).all():  # the chains stood still, or a gradient did
            return False
        for steps in self._choices:
            rates = [draw.acceptance_rate for draw in self._try_out(steps, _ROUND // 2)]
            if _DOUBTFUL_RATES[0] < np.mean(rates) < _DOUBTFUL_RATES[1]:
                rates += [draw.acceptance_rate for draw in self._try_out(steps, _ROUND)]
            if np.mean(rates) >= self._target_accept:
                return True
        return False

    def extend(self, length: int, progress: Progress | None) -> tuple[Floats, xr.Dataset]:
        """To so many draws a chain. Gives all the points by chain and draw, and their statistics."""
        while (done := len(self._chains[0].draws)) < length:
            self._advance(min(_ROUND, length - done))
            if progress:
                progress(min(done + _ROUND, length), length)
        rows = [chain.draws for chain in self._chains]
        statistics = {
            name: [[getattr(d, name) for d in row] for row in rows] for name in _Draw._fields[1:]
        }
        variables = {name: (("chain", "draw"), values) for name, values in statistics.items()}
        points = np.array([[draw.point for draw in row] for row in rows])
        return points, xr.Dataset(variables, {"chain": range(len(rows)), "draw": range(length)})
