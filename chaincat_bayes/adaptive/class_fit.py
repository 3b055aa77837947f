"""The hierarchical model's fast fit, a test at a time. kernels/propagation.py does the work."""

import numpy as np

from ..data.attendance import Attendance
from ..data.errors import ConvergenceError
from ..data.log import Answers
from ..irt.maths import Floats, Ints
from ..kernels.class_effects import FIRST_COVARIATE, PRACTICE, EffectsSite
from ..kernels.class_state import Classes, ClassPrior, Normals, log_site
from ..kernels.class_students import Students
from ..kernels.lanes import padded
from ..kernels.propagation import propagate
from ..kernels.repeats import Memory, link_meetings
from ..kernels.sites import fill_cavities
from .grid import nested_grids
from .memory import add_to_history, banks_log_odds, empty_history
from .practice import PracticeEvidence
from .priors import Calendar

MOST_SWEEPS = 1000  # of expectation propagation
LEAST_SD = 0.05  # of a cavity
_HELD = 1e-5  # the prior SD of an effect that is held at zero


class ClassFit:
    """The hierarchical posterior of some classes, given the tests added so far.

    Its kernels measure theta from `centre`, the prior's mean. `recalls` is whether repeats are allowed
    for. `attendance` is known only in hindsight, and is needed only if some are not followed.
    """

    def __init__(
        self,
        prior: ClassPrior,
        centre: float,
        recalls: bool,
        calendar: Calendar,
        students: int,
        class_size: int,
        attendance: Attendance | None = None,
    ) -> None:
        self.prior = prior
        self._without_practice = _without_practice(prior)
        self.centre = centre
        self.tests_added = 0
        self._recalls = recalls
        self._calendar = calendar
        self._tests_fitted = 0
        tests = len(calendar.lengths)
        longest = max(calendar.lengths)
        self._grids = nested_grids(calendar.bank, longest, centre, LEAST_SD, rough=True)
        in_class = np.arange(students) // class_size
        classes = in_class[-1] + 1
        self._state = _before_any_test(prior, in_class, tests, attendance)
        self._curve_start = FIRST_COVARIATE + self._state.students.covariates.shape[1]
        self._memory = Memory(
            test=0,
            items=banks_log_odds(calendar.bank),
            history=empty_history(students, tests, longest),
            in_class=in_class,
            curve=np.zeros((classes, tests)),
            consistency=np.full(classes, self.consistency[0] @ prior.consistency.values),
            practice=np.zeros(classes),
        )
        self._practice_evidence = PracticeEvidence(in_class, len(calendar.bank))

    def add(self, answers: Answers) -> None:
        test = self.tests_added
        history = self._memory.history
        places = add_to_history(history, test, answers)
        self.tests_added += 1
        if self._recalls:
            link_meetings(history, len(self._calendar.bank), places.start)
            self._practice_evidence.add(answers, history.first[:, places] < places.start)
            self._state.learns_practice[:] = self._practice_evidence.is_enough()

    def refit(self) -> None:
        """Fit the tests so far, and forecast the next."""
        items = self._memory.items
        centred = items._replace(origin=items.origin - self.centre)
        converged = propagate(
            self._grids,
            self._state,
            self._memory._replace(test=self.tests_added, items=centred),
            self._calendar.timeline.first(self.tests_added),
            self._tests_fitted,
            self.prior,
            self._without_practice,
            MOST_SWEEPS,
        )
        if not converged:
            raise ConvergenceError(
                f"The hierarchical model's fast fit did not settle at test {self.tests_added}. The "
                "answers may be too few, or mostly guesses. Use --prior filtered, or `track`."
            )
        self._tests_fitted = self.tests_added

    def memory(self, test: int) -> Memory | None:
        """What a repeat at this test depends on."""
        return self._memory._replace(test=test) if self._recalls else None

    def cavities(self, test: int) -> Normals:
        """Each student's theta at a test, from everything but their own answers to it."""
        state = self._state
        in_class = self._memory.in_class
        found = Normals(np.empty(len(in_class)), np.empty(len(in_class)))
        fill_cavities(state.students, state.theta, state.effects.mean, in_class, test, found)
        return self._on_banks_scale(found)

    @property
    def paths(self) -> Normals:
        """By student and test."""
        return self._on_banks_scale(self._state.theta)

    @property
    def departs(self) -> Floats:
        """By student, the probability that they depart from the class's pattern."""
        return self._state.departs

    @property
    def curve(self) -> Normals:
        """By class and test."""
        columns = slice(self._curve_start, self._curve_start + len(self._calendar.lengths))
        return self._on_banks_scale(self.effects(columns))

    def effects(self, columns: int | slice) -> Normals:
        """By class. kernels/class_effects.py gives their order."""
        return Normals(*(values[:, columns] for values in self._state.effects))

    @property
    def learns_practice(self) -> Floats:
        """By class, whether the answers can tell practice from growth."""
        return np.asarray(self._state.learns_practice)

    @property
    def consistency(self) -> Floats:
        """By class, the posterior probability of each of the prior's values."""
        values, log_prior = self.prior.consistency
        shift, precision = self._state.consistency_site.T[..., None]
        logs = log_prior + log_site(shift, precision, values)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def gain(self) -> Normals:
        """By class, that of the followed students, once every test has been added."""
        return Normals(*(values[:, 0] for values in self._state.gain))

    @property
    def everyones_gain(self) -> Normals:
        return Normals(*(values[:, -1] for values in self._state.gain))

    def headline_mean(self, values: Floats) -> Floats:
        """By class, the mean of one value a student, over those whose gain is `gain`."""
        weights = self._state.students.in_gain[:, 0]
        return np.asarray(np.bincount(self._memory.in_class, weights * values), float)

    def _on_banks_scale(self, normals: Normals) -> Normals:
        return Normals(self.centre + normals.mean, normals.sd)


def _without_practice(prior: ClassPrior) -> ClassPrior:
    mean = prior.effects.mean.copy()
    sd = prior.effects.sd.copy()
    mean[PRACTICE] = 0.0
    sd[PRACTICE] = _HELD
    return prior._replace(effects=prior.effects._replace(mean=mean, sd=sd))


def _before_any_test(
    prior: ClassPrior, in_class: Ints, tests: int, attendance: Attendance | None
) -> Classes:
    students = len(in_class)
    classes = in_class[-1] + 1
    covariates = np.zeros((students, 0))
    gain_groups = [np.ones(students, bool)]
    if attendance:
        covariates = attendance.covariates(in_class)
        gain_groups.insert(0, attendance.in_headline(in_class))
    curve_start = FIRST_COVARIATE + covariates.shape[1]
    width = padded(curve_start + tests)
    design = np.zeros((students, tests, width))
    design[:, :, FIRST_COVARIATE:curve_start] = covariates[:, None]
    design[:, range(tests), range(curve_start, curve_start + tests)] = 1.0
    in_gain = [group / np.bincount(in_class, group)[in_class] for group in gain_groups]
    return Classes(
        first_student=np.searchsorted(in_class, np.arange(classes + 1)),
        students=Students(
            precision=np.zeros((students, tests)),
            shift=np.zeros((students, tests)),
            design=design,
            covariates=covariates,
            departing=np.zeros(students),
            in_gain=np.column_stack(in_gain),
        ),
        theta=Normals(np.zeros((students, tests)), np.ones((students, tests))),
        matched_at=Normals(np.zeros((students, tests)), np.zeros((students, tests))),
        departs=np.zeros(students),
        effects=Normals(np.zeros((classes, width)), np.zeros((classes, width))),
        gain=Normals(np.zeros((classes, len(in_gain))), np.zeros((classes, len(in_gain)))),
        # The Gauss-Hermite rule of each class starts at the prior.
        rule=Normals(*(np.tile(values, (classes, 1)) for values in prior.walk)),
        learns_practice=np.zeros(classes, bool),
        within_tests=EffectsSite(np.zeros((classes, width)), np.zeros((classes, width, width))),
        consistency_site=np.zeros((classes, 2)),
    )
