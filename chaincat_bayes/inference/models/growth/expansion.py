"""Rough gradients for a large log, from its log likelihood's expansion about the mode.

Many answers make the likelihood nearly normal in its own parameters, such as the curve and the topics'
offsets. What keeps the posterior from being normal is the hierarchical prior, and that is quick.
So only the likelihood is expanded, and a draw needs one forward pass over the students.
"""

import numpy as np
from scipy.linalg import qr

from ....irt.maths import Floats, Ints
from ....kernels.likelihood.growth import Students, sum_out_paths
from ....kernels.likelihood.growth_op import Expansion, power_slope
from ....kernels.likelihood.log_table import Parameters
from ...sampling.density import Density
from ...sampling.split_hmc import RoughGradients
from .model import GrowthLikelihood
from .windows import GrowthDraw

_FEWEST_ANSWERS = 20_000  # with fewer, the exact gradient is about as quick
_FEWEST_A_PARAMETER = 300  # answers. With fewer, the expansion is too rough
_NUDGE = 1e-4  # in posterior SDs
_NEGLIGIBLE = 1e-3  # an entry follows from others if they leave less than this share of its moves
# The log likelihood is more nearly quadratic in these powers than in the parameters themselves.
# Steps add as variances, a rare share is known as a Poisson count is, and the cube root of a
# precision has no skew (Sprott 1973, Biometrika 60, 457).
_POWERS = {"step": 2.0, "departures": 1 / 2, "spread": -2 / 3}


def rough_gradients(likelihood: GrowthLikelihood, density: Density) -> RoughGradients | None:
    """None if they would not serve. The `density` is the model's, and is whitened."""
    growth = likelihood.growth
    if not growth.fixed_items:  # each item has too few answers, and the likelihood is skewed in it
        return None
    answers = growth.log.counts.sum()
    if answers < max(_FEWEST_ANSWERS, _FEWEST_A_PARAMETER * len(density.shift)):
        return None
    expansion = expand(likelihood, density)
    with_value = dict(zip(likelihood.expansion, expansion, strict=True))
    without_value = with_value | {likelihood.wants_value: np.array(0)}
    return RoughGradients(density.given(without_value), density.given(with_value))


def expand(likelihood: GrowthLikelihood, density: Density) -> Expansion:
    """By differences of the gradient, as each of the density's coordinates is nudged from the mode.

    With X the moves of u and G the falls in the gradient in u, X G' is the curvature in those
    coordinates. That in the independent entries P is then pinv(X[:, P]) X G' pinv(X[:, P])'.
    """
    size = len(density.shift)
    points = np.vstack([np.zeros(size), _NUDGE * np.eye(size)])
    draws = likelihood.growth.draws(density.groups(points[None])["posterior"])
    vectors, gradients = np.stack([_with_gradient(likelihood, draw) for draw in draws], axis=1)
    powers = _powers_for(draws[0].parameters)
    gradients /= power_slope(vectors, powers)
    vectors **= powers
    moves = vectors[1:] - vectors[0]
    in_coordinates = moves @ (gradients[0] - gradients[1:]).T
    places = _independent_columns(moves)
    to_coordinates = np.linalg.pinv(moves[:, places])
    curvature = to_coordinates @ in_coordinates @ to_coordinates.T
    return Expansion(powers, vectors[0], gradients[0], places, (curvature + curvature.T) / 2)


def _powers_for(parameters: Parameters) -> Floats:
    """End to end. A parameter that the model holds at 0 keeps the power 1."""
    by_name = parameters._asdict().items()
    powers = [np.where(values > 0, _POWERS.get(name, 1.0), 1.0) for name, values in by_name]
    return np.concatenate(powers, axis=None)


def _with_gradient(likelihood: GrowthLikelihood, draw: GrowthDraw) -> tuple[Floats, Floats]:
    """A draw's `Parameters` end to end, as `growth_likelihood` lays them, and the gradient in them."""
    students = Students.empty(len(likelihood.layout.windows.first))
    gradient = Parameters(*(np.zeros(values.shape) for values in draw.parameters))
    no_items = np.empty((0, 3))
    sum_out_paths(likelihood.layout, draw.log_odds, draw.parameters, students, gradient, no_items)
    return np.concatenate(draw.parameters, axis=None), np.concatenate(gradient, axis=None)


def _independent_columns(moves: Floats) -> Ints:
    """The fewest from which all the others follow, by the QR decomposition with pivoting."""
    lengths = np.linalg.norm(moves, axis=0)
    moving = np.flatnonzero(lengths > 1e-6 * _NUDGE)  # less is rounding error
    triangle, order = qr(moves[:, moving] / lengths[moving], mode="r", pivoting=True)
    rank = np.sum(abs(np.diag(triangle)) > _NEGLIGIBLE)
    return np.asarray(moving[order[:rank]])
