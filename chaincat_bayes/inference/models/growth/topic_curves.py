"""The growth model's topics. irt/topics.py has their prior, and irt/cohorts.py what classes add."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.tensor import TensorVariable

from ....data.composition import Composition
from ....data.log import Log
from ....fitting.classes.topic_terms import split_information
from ....irt.hierarchical import HierarchicalPriors
from ....irt.maths import Floats
from ....irt.topics import Topics
from ..item_priors import LEAST_INFORMATION, axes_and_noise, partly_centred, posterior_width
from ..prior_set import random_variable
from ..transforms import Softplus
from .means import MARKS_INFORMATION, ClassPriors, class_axes, precision_of_gains

_ROUGH_STARTS = "raw_topic_rough_starts"
_USUAL_STEP = 0.15  # it affects only how well the model samples


class _Information(NamedTuple):
    """By cohort, that of the answers on the topics' starts and steps."""

    of_starts: Floats
    steps_axes: Floats  # along which the answers tell of the steps separately
    steps_noise: Floats
    between: Floats  # by axis of the steps, and start

    @classmethod
    def of(cls, on_terms: Floats, starts: int) -> Self:
        """So many `starts` come first among the terms."""
        axes, noise = axes_and_noise(on_terms[:, starts:, starts:])
        between = axes.mT @ on_terms[:, starts:, :starts]
        return cls(on_terms[:, :starts, :starts], axes, noise, between)


@dataclass(frozen=True)
class TopicCurves:
    """Adds its variables to the model in context. Each cohort has its own offsets."""

    log: Log
    students: Composition
    topics: Topics
    priors: HierarchicalPriors
    class_priors: ClassPriors
    has_bank: bool

    def variables(self) -> dict[str, TensorVariable]:
        """`topic`, and any `class_topic_gain`. There are none with one topic."""
        if not self.topics.names:
            return {}
        pm.modelcontext(None).add_coord("group", self.topics.names)
        time_basis = self.topics.time_basis(self.log.gaps)
        contrasts = pytensor.shared(self.topics.contrasts.T.copy())
        information = _Information.of(self._information(time_basis), self.topics.size - 1)
        # As data, a median that depends on the course's length needs no compiling of its own.
        median = pm.Data("raw_topic_step_median", np.float64(self.priors.topic_step.median))
        prior = self.priors.topic_step._replace(median=median)
        step_sd = random_variable("topic_step", prior, default_transform=Softplus(0.05))
        starts = self._starts(information, step_sd)
        steps = self._steps(information, step_sd, starts)
        # This is by cohort, test and contrast.
        walked = pytensor.shared(time_basis[:, 1:].copy()) @ steps
        offsets = (starts[:, None] + walked) @ contrasts

        by_cohort = ("cohort",) * bool(self.students.by)
        offsets = offsets if by_cohort else offsets[0]
        found = {"topic": pm.Deterministic("topic", offsets, dims=(*by_cohort, "test", "group"))}
        if self.students.by and self.students.classes:
            gains = self._classes_gains() @ contrasts
            name = "class_topic_gain"
            found[name] = pm.Deterministic(name, gains, dims=("class", "group"))
        return found

    def _information(self, time_basis: Floats) -> Floats:
        """Roughly, that of each cohort's answers on its terms. It affects only how well they sample."""
        asked = self.log.stacked().asked
        student, test, _ = where = np.nonzero(asked >= 0)
        tests = len(self.log.tests)
        by_topic = np.zeros((len(self.students.cohorts), self.topics.size, tests, tests))
        cell = (self.students.cohort[student], self.topics.of_item[asked[where]], test, test)
        np.add.at(by_topic, cell, MARKS_INFORMATION * self.log.top_marks[asked[where]])
        return split_information(by_topic, time_basis, self.topics.contrasts).within

    def _steps(
        self, information: _Information, sd: TensorVariable, starts: TensorVariable
    ) -> TensorVariable:
        """By cohort, step and contrast.

        Answers show a topic's start and its steps only as their sum. So what is sampled is
        steps + inv(I_steps + 1 / sd^2) I_between (starts - rough starts), which is nearly uncorrelated
        with the starts. The second term, `share`, is then taken off again.
        """
        count = self.topics.size - 1
        _, axes, noise, between = information
        with_starts = pm.Data("raw_topic_with_starts", between)
        rough = pm.Data(_ROUGH_STARTS, np.zeros((len(axes), count)))
        share = (
            _times(with_starts, starts - rough) * posterior_width(sd, pytensor.shared(noise)) ** 2
        )
        along_axes = partly_centred("raw_topic_steps", sd, noise, mean=share) - share
        steps = _times(pm.Data("raw_topic_steps_axes", axes), along_axes)
        return steps.reshape((steps.shape[0], -1, pytensor.shared(count)))

    def _starts(self, information: _Information, step_sd: TensorVariable) -> TensorVariable:
        """By cohort and contrast.

        With no bank, the items' difficulties take up the starts that all the students have in common.
        """
        count = self.topics.size - 1
        if not (self.has_bank or self.students.by):
            return pytensor.shared(np.zeros((1, count)))
        sd = random_variable("topic_spread", self.priors.topic_spread)
        axes, noise = _starts_axes_and_noise(information, step_sd)
        along_axes = partly_centred("raw_topic_starts", sd, noise)
        starts = _times(pm.Data("raw_topic_starts_axes", axes), along_axes)
        if self.has_bank:
            return starts
        shares = np.bincount(self.students.cohort) / len(self.students.cohort)
        return starts - pytensor.shared(shares) @ starts

    def _classes_gains(self) -> TensorVariable:
        """By class and contrast. Without them, one teacher's emphasis would pass for the method's."""
        sd = self.class_priors.variable("topic_sd", called="class_topic_sd")
        weights = precision_of_gains(self.log, self.topics.size)
        axes, noise, _ = class_axes(self.students, self.students.predictors.in_class, weights)
        noise = np.outer(noise, np.ones(self.topics.size - 1))
        along_axes = partly_centred("raw_class_topic_gain", sd, noise)
        return pm.Data("raw_class_topic_gain_axes", axes) @ along_axes


def _starts_axes_and_noise(
    information: _Information, step_sd: TensorVariable
) -> tuple[Floats, TensorVariable]:
    """With the steps summed out, the information on the starts is I_starts - B' V B.

    B is that between them and the steps, and V the steps' posterior covariance. So the smaller the
    steps are, the more the later tests tell of the starts. The axes are those for a usual step.
    All this affects only how well the model samples.
    """
    of_starts, _, steps_noise, between = information
    usual_variance = posterior_width(_USUAL_STEP, steps_noise)[..., None] ** 2
    axes, _ = axes_and_noise(of_starts - between.mT @ (usual_variance * between))

    if_no_steps = pytensor.shared(np.vecdot(axes.mT, axes.mT @ of_starts))
    variance = posterior_width(step_sd, pytensor.shared(steps_noise)) ** 2
    lost_to_steps = _times(pytensor.shared((between @ axes).mT ** 2), variance)
    return axes, (if_no_steps - lost_to_steps + LEAST_INFORMATION) ** -0.5


def set_rough_starts(model: pm.Model, topics: Topics, draw: xr.Dataset) -> None:
    """Take them from one draw near the mode. That changes the sampler's coordinates, not the model."""
    if topics.names:
        offsets = draw["topic"].isel(test=0).to_numpy().reshape(-1, topics.size)
        model[_ROUGH_STARTS].set_value(offsets @ np.linalg.pinv(topics.contrasts).T)


def _times(matrices: TensorVariable, vectors: TensorVariable) -> TensorVariable:
    """Each cohort's matrix times its vector."""
    return (matrices * vectors[:, None]).sum(axis=-1)
