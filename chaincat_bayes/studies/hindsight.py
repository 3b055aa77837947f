"""What the hierarchical model makes of a simulated course once all its tests are in."""

from statistics import NormalDist

import numpy as np
import xarray as xr

from ..adaptive.hierarchical import ClassFit, Hierarchical
from ..adaptive.priors import Calendar
from ..data.log import Answers


class Hindsight:
    def __init__(self, shape: tuple[int, int, int], class_size: int) -> None:
        """`shape` is (scenario, test, student)."""
        self.class_size = class_size
        self._paths = np.empty((2, *shape))
        self._gains = np.empty((2, shape[0], -(-shape[2] // class_size)))

    def fill(
        self, scenario: int, rows: slice, history: object, calendar: Calendar, tests: list[Answers]
    ) -> None:
        if isinstance(history, ClassFit):
            fit = history.in_hindsight(calendar, tests, self.class_size)
        else:  # the gain comes from the joint model, whichever prior chose the items
            fit = ClassFit.of(Hierarchical(), calendar, tests, self.class_size)
        self._paths[:, scenario, :, rows] = np.swapaxes(fit.paths, 1, 2)
        first = rows.start // self.class_size
        self._gains[:, scenario, first : first + len(fit.gain[0])] = fit.gain

    def dataset(self, true_theta: xr.DataArray, level: float) -> xr.Dataset:
        theta, sd = (true_theta.copy(deep=False, data=values) for values in self._paths)
        gain, gain_sd = (xr.DataArray(values, dims=("scenario", "class")) for values in self._gains)
        z, by_test = NormalDist().inv_cdf((1 + level) / 2), np.empty((2, *true_theta.shape[:2]))
        for at in np.ndindex(by_test.shape[1:]):  # a test at a time, as the whole may be large
            error = self._paths[0][at] - true_theta.to_numpy()[at]
            by_test[:, *at] = (
                np.sqrt(np.mean(error**2)),
                np.mean(abs(error) <= z * self._paths[1][at]),
            )
        in_class = np.arange(true_theta.sizes["student"]) // self.class_size
        rises = (true_theta.isel(test=-1) - true_theta.isel(test=0)).to_numpy()
        true_gain = [np.bincount(in_class, rise) / np.bincount(in_class) for rise in rises]
        return xr.Dataset(
            {
                "hindsight_theta": theta,
                "hindsight_sd": sd,
                "hindsight_rmse": (("scenario", "test"), by_test[0]),
                "hindsight_coverage": (("scenario", "test"), by_test[1]),
                "true_gain": gain.copy(data=true_gain),
                "gain": gain,
                "gain_sd": gain_sd,
                "gain_lower": gain - z * gain_sd,
                "gain_upper": gain + z * gain_sd,
            },
            coords={"class": np.arange(1, in_class[-1] + 2), "in_class": ("student", in_class + 1)},
        )
