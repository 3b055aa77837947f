"""The likelihood's parameters other than the means, as z scores, for the fits at the mode."""

from collections.abc import Mapping

import numpy as np

from ..irt.blanks import OMITS_BY_TEST, OMITS_SHARED
from ..irt.cohorts import progress_through
from ..irt.distributions import Distribution, value_and_slope
from ..irt.growth import fan_by_test
from ..irt.hierarchical import Effect, HierarchicalPriors
from ..irt.maths import Floats, Ints
from ..kernels.likelihood.log_table import Parameters
from .layout import Answered, as_rows

_BY_NAME = ("spread", "fan", "step", "departures", "consistency")


class Scalars:
    """Their `priors` are by name, in the order of the z scores."""

    def __init__(
        self, priors: HierarchicalPriors, answered: Answered, effects: Mapping[str, Effect]
    ) -> None:
        self._progress = progress_through(answered.asked.shape[1])
        self._with_blanks = answered.tests_with_blanks
        self._ends = np.cumsum([len(_BY_NAME), len(effects), *[len(self._with_blanks)] * 2])
        self.has_blanks = len(self._with_blanks) > 0
        self._omitting = OMITS_SHARED if self.has_blanks else ()
        self.priors: dict[str, Distribution] = {name: getattr(priors, name) for name in _BY_NAME}
        self.priors |= {name: effect.prior for name, effect in effects.items()}
        for name in OMITS_BY_TEST:
            self.priors |= {f"{name} {test}": priors.omits for test in self._with_blanks}
        self.priors |= {name: getattr(priors, name) for name in self._omitting}

    def parameters(
        self, z: Floats, group: Ints, mean: Floats, topics: Floats
    ) -> tuple[Parameters, Floats]:
        """By cell: the parameters, and each scalar's derivative in its z score.

        `z` has a row for each group of cells. `group` and `mean` are by cell, and the offsets of the
        `topics` are by class, test and topic.
        """
        by_scalar = list(map(value_and_slope, self.priors.values(), z.T))
        values, slopes = np.stack(by_scalar, axis=1).take(group, axis=-1)
        # Each of these parts is by scalar and cell.
        by_name, effects, unknown, known, shared = np.split(values, self._ends)
        spread, fan, step, departures, consistency = by_name
        omits_unknown = np.zeros(mean.shape)
        omits_unknown[:, self._with_blanks] = unknown.T
        omits_known = np.zeros(mean.shape)
        omits_known[:, self._with_blanks] = known.T
        omitting = np.zeros((len(mean), len(OMITS_SHARED)))
        omitting[:, : len(shared)] = shared.T
        parameters = Parameters(
            mean=mean,
            fan=fan_by_test(fan, self._progress),
            omits_unknown=omits_unknown,
            omits_known=omits_known,
            omitting=omitting,
            effects=effects.T.copy(),
            spread=spread,
            step=step,
            departures=departures,
            consistency=consistency,
            topics=np.ascontiguousarray(as_rows(topics)),
        )
        return parameters, slopes.T

    def gradient(self, by_parameters: Parameters) -> Floats:
        """By cell and scalar, the derivative in its value."""
        by_name = by_parameters._replace(fan=by_parameters.fan @ self._progress)._asdict()
        by_rates = [by_name[name][:, self._with_blanks] for name in OMITS_BY_TEST]
        by_omitting = by_parameters.omitting[:, : len(self._omitting)]
        return np.column_stack(
            [*(by_name[name] for name in _BY_NAME), by_parameters.effects, *by_rates, by_omitting]
        )
