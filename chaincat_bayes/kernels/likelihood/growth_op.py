"""The hierarchical model's likelihood as PyTensor calls it, and a shortcut to its gradient."""

from typing import NamedTuple

import numpy as np
from numba import literal_unroll

from ...irt.maths import Floats, Ints, Tensor
from ..jit.compiling import allocating, kernel
from ..repeats import LogOdds
from .growth import Layout, Students, Windows, sum_out_paths
from .log_table import Parameters
from .rows import Rows, Spans


class Expansion(NamedTuple):
    """The log likelihood to second order, in powers of a vector x of the `Parameters` end to end.

        u = x ** powers        gradient in u = gradient - curvature @ (u - centre)

    Most entries of the vector follow from a few, so the curvature is kept for those `places` alone.
    The gradient is therefore right in the model's variables, though not in each entry.
    """

    powers: Floats
    centre: Floats
    gradient: Floats
    places: Ints
    curvature: Floats  # (place, place)

    @classmethod
    def none(cls) -> "Expansion":
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, np.int64), np.zeros((0, 0)))


@allocating
def power_slope(x: Tensor, power: Tensor) -> Tensor:
    """The derivative of x ** power."""
    return power * x ** (power - 1)


@allocating
def _expanded_gradient(expansion: Expansion, vector: Floats, gradient: Floats) -> None:
    """Fill in `gradient`, which is in x."""
    for place, at_centre in enumerate(expansion.gradient):
        gradient[place] = at_centre
    for row, place in enumerate(expansion.places):
        move = vector[place] ** expansion.powers[place] - expansion.centre[place]
        for column, other in enumerate(expansion.places):
            gradient[other] -= expansion.curvature[row, column] * move
    for place, power in enumerate(expansion.powers):
        gradient[place] *= power_slope(vector[place], power)


@allocating
def _end_to_end(arrays: tuple[Floats, ...]) -> tuple[Floats, list[int]]:
    """One vector of them all, and where each starts in it."""
    starts = [0]
    for values in literal_unroll(arrays):
        starts.append(starts[-1] + values.size)
    vector = np.empty(starts[-1])
    place = 0
    for same_values in literal_unroll(arrays):
        for value in same_values.flat:
            vector[place] = value
            place += 1
    return vector, starts


@allocating
def _in_parts(
    vector: Floats, starts: list[int], like: tuple[Floats, ...]
) -> tuple[Parameters, Floats, Floats]:
    """Undo `_end_to_end`, with views. Gives the parameters, logistic items, and others' table."""
    parts = [vector[starts[number] : starts[number + 1]] for number in range(len(like))]
    parameters = Parameters(
        mean=parts[0].reshape(like[0].shape),
        fan=parts[1].reshape(like[1].shape),
        omits_unknown=parts[2].reshape(like[2].shape),
        omits_known=parts[3].reshape(like[3].shape),
        omitting=parts[4].reshape(like[4].shape),
        effects=parts[5].reshape(like[5].shape),
        spread=parts[6],
        step=parts[7],
        departures=parts[8],
        consistency=parts[9],
        topics=parts[10].reshape(like[10].shape),
    )
    return parameters, parts[11].reshape(like[11].shape), parts[12].reshape(like[12].shape)


@kernel
def growth_likelihood(*arrays: Tensor) -> tuple[Floats, ...]:
    """`sum_out_paths` for PyTensor, which passes plain arrays in order.

    They are the fields of `Parameters` and of `LogOdds`, whether the items are free, whether to sum
    the paths out at all, and the fields of `Expansion`, `Windows`, `Rows` and `Spans`. Gives each
    student's log likelihood, and the gradients of their sum in the parameters, in the logistic items
    and in the table of any others. Those gradients are the expansion's, if there is one.
    """
    variables = arrays[:13]
    origin, spacing, top_marks, are_free, wants_value = arrays[13:18]
    expansion = Expansion(*arrays[18:23])
    layout = Layout(Windows(*arrays[23:29]), Rows(*arrays[29:39]), Spans(*arrays[39:]))
    vector, starts = _end_to_end(variables)
    parameters, logistic, table = _in_parts(vector, starts, variables)
    items = LogOdds(logistic, table, origin.item(), spacing.item(), top_marks)
    by_vector = np.zeros(len(vector))
    gradient, by_logistic, by_table = _in_parts(by_vector, starts, variables)
    by_items = by_logistic if len(logistic) else by_table

    log_likelihood = np.zeros(len(layout.windows.first))
    none, no_table = np.zeros(0), np.zeros((0, 0))
    students = Students(log_likelihood, none, no_table, no_table, no_table, none)
    is_valid = np.isfinite(vector.sum())
    is_valid &= min(parameters.step.min(), parameters.spread.min()) > 1e-6
    wanted = gradient
    if len(expansion.centre):
        _expanded_gradient(expansion, vector, by_vector)
        wanted = Parameters(no_table, *gradient[1:])  # with no `mean`, none of it is worked out
    if is_valid and wants_value.item():
        wanted_items = by_items[: len(by_items) * are_free.item()]
        sum_out_paths(layout, items, parameters, students, wanted, wanted_items)
    if not (is_valid and np.isfinite(log_likelihood.sum() + by_vector.sum())):
        log_likelihood[:] = -np.inf
        by_vector[:] = 0
    return (log_likelihood, *gradient[:], by_logistic, by_table)
