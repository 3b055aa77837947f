"""The growth model's topics. irt/topics.py has their prior, and irt/cohorts.py what classes add."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
from pytensor.tensor import TensorVariable

from ....data.composition import Composition
from ....data.log import Log
from ....fitting.classes.topic_terms import split_information
from ....irt.hierarchical import HierarchicalPriors
from ....irt.maths import Floats
from ....irt.topics import Topics
from ..item_priors import partly_centred
from ..prior_set import random_variable
from ..softplus import Softplus
from .means import ANSWERS_INFORMATION, ClassPriors, class_axes, precision_of_gains

_LEAST_INFORMATION = 1e-6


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
        shapes = self.topics.shapes(self.log.gaps)
        contrasts = pytensor.shared(self.topics.contrasts.T.copy())
        information = self._information(shapes)
        # Each of these is by cohort, test and contrast.
        offsets = pytensor.shared(shapes[:, 1:].copy()) @ self._steps(information)
        if self.has_bank or self.students.by:
            offsets += self._starts(information)[:, None]
        offsets = offsets @ contrasts

        dims = ("cohort", "test", "group")
        if not self.students.by:
            offsets, dims = offsets[0], dims[1:]
        found = {"topic": pm.Deterministic("topic", offsets, dims=dims)}
        if self.students.by and self.students.classes:
            gains = self._classes_gains() @ contrasts
            name = "class_topic_gain"
            found[name] = pm.Deterministic(name, gains, dims=("class", "group"))
        return found

    def _information(self, shapes: Floats) -> Floats:
        """Roughly, that of each cohort's answers on its terms. It affects only how well they sample."""
        asked = self.log.stacked().asked
        student, test, _ = where = np.nonzero(asked >= 0)
        tests = len(self.log.tests)
        by_topic = np.zeros((len(self.students.cohorts), self.topics.size, tests, tests))
        cell = (self.students.cohort[student], self.topics.of_item[asked[where]], test, test)
        np.add.at(by_topic, cell, ANSWERS_INFORMATION)
        return split_information(by_topic, shapes, self.topics.contrasts).within

    def _along_axes(self, name: str, sd: TensorVariable, information: Floats) -> TensorVariable:
        """N(0, sd) terms by cohort. They are sampled along axes that the answers tell of separately."""
        values, axes = np.linalg.eigh(information)
        noise = np.maximum(values, _LEAST_INFORMATION) ** -0.5
        along_axes = partly_centred(name, sd, noise)
        return (pm.Data(f"{name}_axes", axes) * along_axes[:, None]).sum(axis=-1)

    def _steps(self, information: Floats) -> TensorVariable:
        """By cohort, step and contrast."""
        # As data, a median that depends on the course's length needs no compiling of its own.
        median = pm.Data("raw_topic_step_median", np.float64(self.priors.topic_step.median))
        prior = self.priors.topic_step._replace(median=median)
        sd = random_variable("topic_step", prior, default_transform=Softplus(0.1))
        starts = self.topics.size - 1
        steps = self._along_axes("raw_topic_steps", sd, _without(information, slice(starts)))
        return steps.reshape((steps.shape[0], -1, pytensor.shared(starts)))

    def _starts(self, information: Floats) -> TensorVariable:
        """By cohort and contrast.

        With no bank, the items' difficulties take up the starts that all the students have in common.
        """
        sd = random_variable("topic_spread", self.priors.topic_spread)
        steps = slice(self.topics.size - 1, None)
        step_precision = self.priors.topic_step.median**-2
        starts = self._along_axes(
            "raw_topic_starts", sd, _without(information, steps, step_precision)
        )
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


def _without(information: Floats, these: slice, precision: float = 10.0) -> Floats:
    """The information on the other terms, when `these` have a prior of this precision."""
    is_summed = np.zeros(information.shape[-1], bool)
    is_summed[these] = True
    of_these = information[:, is_summed][..., is_summed] + precision * np.eye(is_summed.sum())
    between = information[:, is_summed][..., ~is_summed]
    of_others = information[:, ~is_summed][..., ~is_summed]
    return np.asarray(of_others - between.mT @ np.linalg.solve(of_these, between))
