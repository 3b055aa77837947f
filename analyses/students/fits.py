"""A log's fit in hindsight by the fast path, which is the class report's."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import chaincat_bayes as cc
from chaincat_bayes.adaptive.priors import Calendar
from chaincat_bayes.data.attendance import Attendance
from chaincat_bayes.irt.topics import Offsets


class Fit(NamedTuple):
    theta: NDArray[np.float64]  # (student, test)
    sd: NDArray[np.float64]
    departs: NDArray[np.float64]  # (student,) the probability
    gain: float  # of the followed students
    gain_sd: float
    consistency: float
    practice: float
    offsets: Offsets


def in_hindsight(
    answers: pd.DataFrame | cc.Log,
    bank: cc.Bank,
    prior: cc.Hierarchical | None = None,
    thorough: bool = True,
) -> Fit:
    log = cc.read_log(answers).without_rushed().on(bank)
    prior = prior or cc.Hierarchical()
    fit = prior.in_hindsight(
        Calendar.of(log, bank), log.answers, len(log.students), thorough=thorough
    )
    gain = fit.gain(Attendance.of(log.counts > 0).in_headline(fit.in_class))
    return Fit(
        *fit.paths,
        fit.departs,
        gain=gain.mean[0],
        gain_sd=gain.sd[0],
        consistency=fit.estimate("consistency")[0],
        practice=fit.estimate("practice")[0],
        offsets=fit.as_offsets(),
    )
