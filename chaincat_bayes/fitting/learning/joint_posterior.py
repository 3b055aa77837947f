"""From the joint mode of a class and its items to their posterior.

It starts as Laplace's approximation. An item with few answers is so uncertain that the mode is a poor
stand-in for the mean. So each mean is taken to the second order (Lindley 1980), from how the gradient
and the thetas bend around the mode.
"""

from typing import NamedTuple

import numpy as np

from ...data.attendance import Flags
from ...irt.items import Logistic
from ...irt.maths import Floats
from ..classes.class_fit import Normals, students_errors
from ..classes.laplace import Posterior, Quadratic
from ..classes.newton import Thetas
from .joint import JointLikelihood

_PAIRS = 32  # of opposite points around the mode
_RADIUS = 0.5  # of those, in posterior SDs
_VARIANCE_STEPS = 3


class JointDraws(NamedTuple):
    items: Logistic  # each parameter by draw and item
    theta: Floats  # (draw, student, test)
    offsets: Floats  # (draw, test, topic)


def antithetic_normals(pairs: int, size: int, stream: int = 0) -> Floats:
    """The seed is fixed, so that a fit is the same on every run."""
    normals = np.random.default_rng(stream).standard_normal((pairs, size))
    return np.vstack([normals, -normals])


def _second_order_mean(at_mode: Floats, around: Floats) -> Floats:
    """The mean under Laplace's normal, from the values at its centre and at `_RADIUS` around that."""
    bend = around.mean(axis=0) - at_mode[0]
    return np.asarray(at_mode[0] + bend / _RADIUS**2)


def _item_variances(joint: JointLikelihood, quadratic: Quadratic) -> Floats:
    variances = np.ones(joint.items.size)
    for _ in range(_VARIANCE_STEPS):
        variances = joint.items.variances(variances, joint.posterior(quadratic, variances))
    return variances


class JointPosterior:
    """The joint vector is normal. Each theta is linear in it, with an error of the student's own.

    Attributes:
        of_class: The posterior of the class's own vector, with the items integrated out.
        thetas: On the scale that is reported.
    """

    def __init__(self, joint: JointLikelihood, mode: Floats) -> None:
        self._joint = joint
        at_mode = joint(mode[None])
        curvature, self._scale_jacobian, theta_jacobian, log_variance_jacobian = joint.derivatives(
            mode
        )
        quadratic = Quadratic(mode[None], at_mode.gradient, curvature[None])
        item_variances = _item_variances(joint, quadratic)
        (covariance,) = joint.posterior(quadratic, item_variances).covariance

        # Points with random signs on every axis estimate the trace of a Hessian (Hutchinson 1989).
        signs = np.sign(antithetic_normals(_PAIRS, joint.size))
        around = joint(mode + _RADIUS * signs @ np.linalg.cholesky(covariance).T, with_change=True)
        # The posterior mean lies where the mean gradient vanishes, and not where the gradient does.
        mean_gradient = _second_order_mean(at_mode.gradient, around.gradient)
        mean, covariance = joint.posterior(
            quadratic._replace(gradient=mean_gradient[None]), item_variances
        )
        # The guessing's mean is the review's, so the rest move to their means given that value.
        guessing = joint.items.guessing_place
        regression = covariance[0, guessing] / covariance[0, guessing, guessing]
        mean = mean - regression * (mean[0, guessing] - mode[guessing])
        others = slice(joint.items.size, None)
        self.of_class = Posterior(mean[:, others], covariance[:, others, others])
        self._mean = mean[0]
        self._root = np.linalg.cholesky(covariance[0])

        from_mode = self._mean - mode
        self._scale = _second_order_mean(at_mode.scale, around.scale)
        self._scale += self._scale_jacobian @ from_mode
        self._theta_by_axis = theta_jacobian @ self._root
        # A variance is extrapolated by at most a factor of e, as its Jacobian is only local.
        log_ratio = np.clip(log_variance_jacobian @ from_mode, -1, 1)
        self._own_variance = around.variance.mean(axis=0) * np.exp(log_ratio)
        self._change_variance = around.change_variance.mean(axis=0)
        next_rise_by_axis = self._root[-1] - self._root[-2]
        self.thetas = Thetas(
            mean=_second_order_mean(at_mode.theta, around.theta) + theta_jacobian @ from_mode,
            variance=self._own_variance + np.vecdot(self._theta_by_axis, self._theta_by_axis),
            third_moment=around.third_moment.mean(axis=0),
            departs=around.departs.mean(axis=0),
            with_next_rise=self._theta_by_axis[:, -1] @ next_rise_by_axis,
            low=at_mode.low[0],
            high=at_mode.high[0],
        )

    def _vectors(self, normals: Floats) -> tuple[Floats, Floats]:
        """Draws of the joint vector, and their scales."""
        moves = normals @ self._root.T
        return self._mean + moves, self._scale + moves @ self._scale_jacobian.T

    def item_draws(self, count: int) -> Logistic:
        return self._joint.items_at(
            *self._vectors(antithetic_normals(count // 2, self._joint.size))
        )

    def draws(self, count: int) -> JointDraws:
        normals = antithetic_normals(count // 2, self._joint.size)
        vectors = self._vectors(normals)
        of_students = antithetic_normals(count // 2, 2 * len(self._own_variance), stream=1)
        theta = self.thetas.mean + np.moveaxis(self._theta_by_axis @ normals.T, -1, 0)
        theta += students_errors(self._own_variance, self._change_variance, of_students)
        return JointDraws(self._joint.items_at(*vectors), theta, self._joint.offsets_at(*vectors))

    def _variance_of_log_unit(self) -> float:
        """What the students' own errors leave unknown of their first SD, given the vector.

        By the delta method it is sum(4 m^2 v + 2 v^2) / (4 n^2), for their means m and variances v.
        """
        if (test := self._joint.scale_test) is None:
            return 0.0
        at_first = (self._joint.of_class.has_answers, test)
        theta = self.thetas.mean[at_first]
        variance = self._own_variance[at_first]
        return float(np.mean(theta**2 * variance + variance**2 / 2) / len(theta))

    def gain(self, counted: Flags) -> Normals:
        """The `counted` students' mean of last theta minus first, as one class's."""
        weight = counted / counted.sum()
        gain = weight @ (self.thetas.mean[:, -1] - self.thetas.mean[:, 0])
        by_axis = weight @ (self._theta_by_axis[:, -1] - self._theta_by_axis[:, 0])
        variance = weight**2 @ self._change_variance + by_axis @ by_axis
        variance += gain**2 * self._variance_of_log_unit()
        return Normals(np.array([gain]), np.sqrt([variance]))
