"""What the hierarchical model makes of a simulated course once all its tests are in."""

import numpy as np
import xarray as xr

from ..adaptive.estimates import normal_estimates
from ..adaptive.hierarchical import Hierarchical, HierarchicalForecaster
from ..adaptive.priors import Calendar, Forecaster, Prior
from ..data.attendance import Attendance
from ..data.log import Answers
from ..fitting.classes.class_fit import Normals
from ..irt.maths import Floats


class Hindsight:
    def __init__(self, prior: Prior, shape: tuple[int, int, int], class_size: int) -> None:
        """`shape` is (scenario, test, student)."""
        # The gain comes from the joint model, whichever prior chose the items.
        self._prior = prior if isinstance(prior, Hierarchical) else Hierarchical()
        self.class_size = class_size
        self._paths = Normals(np.empty(shape), np.empty(shape))
        scenarios, _, students = shape
        by_class = (scenarios, -(-students // class_size))
        self._gains = Normals(np.empty(by_class), np.empty(by_class))
        self._true_gains = np.empty(by_class)
        self._learns_practice = np.empty(by_class, bool)

    def fill(
        self,
        scenario: int,
        rows: slice,
        forecaster: Forecaster,
        calendar: Calendar,
        tests: list[Answers],
        true_theta: Floats,
    ) -> None:
        """Fit some whole classes. `true_theta` is by test and student."""
        as_of_last_test = forecaster.fit if isinstance(forecaster, HierarchicalForecaster) else None
        fit = self._prior.in_hindsight(calendar, tests, self.class_size, as_of_last_test)
        self._paths.mean[scenario, :, rows] = fit.paths.mean.T
        self._paths.sd[scenario, :, rows] = fit.paths.sd.T
        first = rows.start // self.class_size
        classes = slice(first, first + len(fit.learns_practice))
        attendance = Attendance.of(np.column_stack([test.counts > 0 for test in tests]))
        counted = attendance.in_headline(fit.in_class)
        self._gains.mean[scenario, classes], self._gains.sd[scenario, classes] = fit.gain(counted)
        self._learns_practice[scenario, classes] = fit.learns_practice
        total_gain = np.bincount(fit.in_class, counted * (true_theta[-1] - true_theta[0]))
        self._true_gains[scenario, classes] = total_gain / np.bincount(fit.in_class, counted)

    def dataset(self, true_theta: xr.DataArray, level: float) -> xr.Dataset:
        """For the first students, as many as `true_theta` has."""
        truth = true_theta.to_numpy()
        students = true_theta.sizes["student"]
        in_class = np.arange(students) // self.class_size
        classes = in_class[-1] + 1
        mean, sd = (values[..., :students] for values in self._paths)
        rmse = np.empty(truth.shape[:2])
        coverage = np.empty(truth.shape[:2])
        for at in np.ndindex(rmse.shape):  # a test at a time, as the whole may be large
            found = normal_estimates(mean[at], sd[at], level)
            rmse[at] = np.sqrt(np.mean((found.theta - truth[at]) ** 2))
            coverage[at] = np.mean((found.lower <= truth[at]) & (truth[at] <= found.upper))
        gain = normal_estimates(self._gains.mean[:, :classes], self._gains.sd[:, :classes], level)
        by_class = ("scenario", "class")
        return xr.Dataset(
            {
                "hindsight_theta": true_theta.copy(deep=False, data=mean),
                "hindsight_sd": true_theta.copy(deep=False, data=sd),
                "hindsight_rmse": (("scenario", "test"), rmse),
                "hindsight_coverage": (("scenario", "test"), coverage),
                "true_gain": (by_class, self._true_gains[:, :classes]),
                "learns_practice": (by_class, self._learns_practice[:, :classes]),
                "gain": (by_class, gain.theta),
                "gain_sd": (by_class, gain.sd),
                "gain_lower": (by_class, gain.lower),
                "gain_upper": (by_class, gain.upper),
            },
            coords={"class": np.arange(1, classes + 1), "in_class": ("student", in_class + 1)},
        )
