"""Predictive draws for a result, laid out as ArviZ's plots want them."""

import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..checks.classes.blanks import omissions_by_draw
from ..data.errors import InputError
from ..data.files import FilePath
from ..data.log import Answers
from ..data.population import Population
from ..data.results import load, settings, settle_seed
from ..irt.blanks import LEFT_BLANK, Omissions
from ..irt.cohorts import (
    EFFECTS,
    TOPIC_EFFECTS,
    Predictors,
    expected_theta,
    progress_through,
    topic_offsets,
)
from ..irt.growth import Walk, fan_by_test
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints
from ..irt.repeats import Habits, earlier_meetings, given_history, given_history_and_blanks
from ..readers.banks.bank import BankSource, items_in_table, read_bank
from ..readers.banks.posterior import UNTHINNED, item_draws
from .calibration.students import population_draws
from .models.new_students import draw_answers
from .sampling.sample import thinning

_MOST_PRIOR_NUMBERS = 25_000_000
_BLANK = -1


class _Answers(NamedTuple):
    """A result's answers, one after another."""

    cell: tuple[Ints, ...]  # where the answer's theta is: its student, and in a log its test
    item: Ints
    mark: Ints


class _Steps:
    """The steps of some answers and blanks, as irt/partial_credit.py has them."""

    def __init__(self, met: _Answers, top_marks: Ints) -> None:
        self.met = met
        self.is_repeat = (earlier_meetings(met.cell[0], met.item) >= 0).any(axis=0)
        self._top_marks = top_marks
        self._is_answer = met.mark != _BLANK
        self._step = np.arange(top_marks.max())[:, None]
        self._has_step = self._step < top_marks[met.item]
        self._is_reached = self._has_step & (self._step <= np.where(self._is_answer, met.mark, 0))
        self._earlier = [earlier_meetings(met.cell[0], met.item, each) for each in self._is_reached]

    def chances_of_passing(
        self, items: ItemModel, theta: Floats, habits: Habits, omissions: Omissions | None
    ) -> Floats:
        """By step and answer, given the student's earlier answers. The blanks are left out."""
        met = self.met
        passes = np.zeros(self._has_step.shape)
        for step, earlier in enumerate(self._earlier):
            asked = items.steps(step * len(self._top_marks) + met.item)
            marks = np.where(self._is_answer, met.mark > step, LEFT_BLANK * (step == 0))
            if omissions and step == 0:
                student, test = met.cell
                chance = given_history_and_blanks(
                    asked, theta, marks, student, test, earlier, habits.consistency, omissions
                )
            else:
                chance = given_history(asked.log_odds(theta), marks, earlier, habits.consistency)
            passes[step] = np.where(marks == 1, chance, 1 - chance)
        return np.asarray((passes * self._has_step)[:, self._is_answer])

    def log_likelihood(self, passes: Floats) -> Floats:
        """Of each answer, from its `chances_of_passing`."""
        chances = np.where(self.met.mark[self._is_answer] > self._step, passes, 1 - passes)
        chances = np.maximum(chances, 1e-17)
        return np.asarray(np.log(chances).sum(axis=0, where=self._is_reached[:, self._is_answer]))


def predictive(
    fit: xr.DataTree | FilePath, *, bank: BankSource | None = None, seed: int | None = None
) -> xr.DataTree:
    """Add prior and posterior predictive answers to a calibration or a track.

    `az.plot_ppc_*`, `az.loo_pit` and `az.plot_prior_posterior` then work on it. The groups are those
    that the textbook models in models/ would give (Gelman, Meng and Stern 1996): a posterior draw
    has the same students answer the same items again, and a prior draw has new students. A posterior
    draw of a repeat is given the student's real earlier answers to that item.

    Args:
        fit: A result of `calibrate` or `track`, or its file. It is not changed.
        bank: Only for a track whose items were an `ItemModel` of your own: that bank again.
        seed: By default the result's own.

    Returns:
        A new tree with `prior_predictive` and `posterior_predictive`. In these, `observed_data` and
        `log_likelihood`, the `responses` run along one dimension, `answer`, which has each one's
        `student` and `item`. So `az.loo` now leaves out one answer, which is not valid for adaptive
        tests. Draws are thinned to keep an array near 100 MB.
    """
    tree = fit if isinstance(fit, xr.DataTree) else load(fit)
    if not isinstance(tree, xr.DataTree) or tree.attrs.get("kind") not in ("calibration", "track"):
        raise InputError("predictive takes a result of calibrate or track.")
    if settings(tree).get("model") == "own":
        raise InputError("For a model of your own, use pm.sample_posterior_predictive.")
    if "posterior_predictive" in tree.children:
        raise InputError("This result has its predictive groups already.")
    if "observed_data" not in tree.children:
        raise InputError(
            "This result lacks its answers, as a calibration on several tests does, and a track of "
            "release 0.1.0. Run track on the log."
        )
    random = np.random.default_rng(settle_seed(tree.attrs["seed"] if seed is None else seed))
    answers = _answers(tree)
    groups = {name: group.to_dataset() for name, group in tree.children.items()}
    kept = thinning(groups["posterior"], len(answers.mark))
    if kept["draw"].step > 1:
        groups.setdefault(UNTHINNED, groups["posterior"].drop_dims("student", errors="ignore"))
    for name in {"posterior", "sample_stats", "log_prior"} & groups.keys():
        groups[name] = groups[name].isel(kept)
    posterior = groups["posterior"]

    item_names = (posterior if "item" in posterior.dims else groups["scores"])["item"].to_numpy()
    labels = {"answer": np.arange(len(answers.mark)), "item": ("answer", item_names[answers.item])}
    for dim, places in zip(("student", "test"), answers.cell, strict=False):
        labels[dim] = ("answer", posterior[dim].to_numpy()[places])

    def group(values: NDArray[np.generic], of: xr.Dataset) -> xr.Dataset:
        by_chain = values.reshape(of.sizes["chain"], of.sizes["draw"], -1)
        coords = labels | {"chain": of["chain"], "draw": of["draw"]}
        return xr.Dataset({"responses": (("chain", "draw", "answer"), by_chain)}, coords)

    thetas = posterior["theta"].to_numpy().reshape(-1, *posterior["theta"].shape[2:])
    replicated = np.empty((len(thetas), len(answers.mark)), np.int8)
    log_likelihood = np.empty(replicated.shape, np.float32)
    items_by_draw = _items_by_draw(tree, posterior, bank)
    steps = _Steps(_answers(tree, with_blanks=True), items_by_draw[0].top_marks)
    omissions = omissions_by_draw(posterior)
    for draw, items in enumerate(items_by_draw):
        habits = _habits(posterior, draw)
        theta = thetas[draw][steps.met.cell].astype(float) + habits.practice * steps.is_repeat
        theta += _topics_offsets(tree, posterior, draw, steps.met)
        passes = steps.chances_of_passing(
            items, theta, habits, omissions[draw] if omissions else None
        )
        log_likelihood[draw] = steps.log_likelihood(passes)
        replicated[draw] = np.cumprod(random.random(passes.shape) < passes, axis=0).sum(axis=0)
    groups["observed_data"] = xr.Dataset({"responses": ("answer", answers.mark)}, labels)
    groups["posterior_predictive"] = group(replicated, posterior)
    groups["log_likelihood"] = group(log_likelihood, posterior)

    if "prior" not in groups:
        warnings.warn(
            "This result has no draws of its prior, so it gets no prior_predictive. Either a prior is "
            "improper, or release 0.1.0 made it and it must be fitted again.",
            stacklevel=2,
        )
    else:
        most = max(100, _MOST_PRIOR_NUMBERS // len(answers.mark))
        prior = groups["prior"].isel(draw=slice(most))
        marks = []
        for draw, items in enumerate(_items_by_draw(tree, prior, bank)):
            theta = _new_students(tree, prior, draw, random)[answers.cell]
            theta += _topics_offsets(tree, prior, draw, answers)
            habits = _habits(prior, draw)
            marks.append(draw_answers(random, items, theta, answers.cell[0], answers.item, habits))
        groups["prior_predictive"] = group(np.array(marks), prior)
    return xr.DataTree.from_dict({"/": tree.to_dataset(), **groups})


def _answers(tree: xr.DataTree, with_blanks: bool = False) -> _Answers:
    marks = tree["observed_data"]["responses"].to_numpy()
    constants = tree.children.get("constant_data", xr.DataTree())
    is_log = tree.attrs["kind"] == "track"
    items = constants["asked"].to_numpy() if is_log else np.arange(marks.shape[-1])
    asked = np.where(np.isfinite(marks), items, -1)
    answers = Answers(asked, np.nan_to_num(marks).astype(np.int8))
    if with_blanks and "left_blank" in constants:
        answers = answers.with_blanks(constants["left_blank"].to_numpy(), _BLANK)
    *cell, _ = where = np.nonzero(answers.asked >= 0)
    return _Answers(tuple(cell), answers.asked[where], answers.right[where])


def _items_by_draw(
    tree: xr.DataTree, draws: xr.Dataset, bank: BankSource | None
) -> list[ItemModel]:
    count = draws.sizes["chain"] * draws.sizes["draw"]
    if "b" in draws:
        items = item_draws(draws)
        return [items[draw] for draw in range(count)]
    stored = tree["scores"].to_dataset()["item"]  # fixed items are the scores' coordinates
    if settings(tree)["item_model"] == Logistic.__name__ or "model" in stored.coords:
        return [items_in_table(stored.coords.to_dataset().to_dataframe())] * count
    if bank is None or read_bank(bank).items != tuple(stored.to_numpy()):
        raise InputError(
            "This track's items are a model of your own. Give its bank again, as bank=."
        )
    return [read_bank(bank).model] * count


def _value(draws: xr.Dataset, name: str, draw: int) -> Floats:
    """One draw of a variable, counting through the chains."""
    return np.asarray(draws[name].to_numpy()[divmod(draw, draws.sizes["draw"])])


def _habits(draws: xr.Dataset, draw: int) -> Habits:
    return Habits(
        **{name: float(_value(draws, name, draw)) for name in Habits._fields if name in draws}
    )


def _predictors(tree: xr.DataTree) -> Predictors:
    """A track's. One that was stored without some of them has no effects that need them."""
    constants = tree["constant_data"].to_dataset()
    none = np.zeros(tree["observed_data"].sizes["student"], int)
    names = ("in_cohort", "in_class", "in_subclass", "covariates", "attendance")
    return Predictors(*(np.asarray(constants.get(name, none)) for name in names))


def _expected(tree: xr.DataTree, draws: xr.Dataset, draw: int) -> Floats:
    """Theta less `own`, by student and test."""
    effects = {name: _value(draws, name, draw) for name in EFFECTS if name in draws}
    return expected_theta(_predictors(tree), effects, progress_through(draws.sizes["test"]))


def _topics_offsets(
    tree: xr.DataTree, draws: xr.Dataset, draw: int, answers: _Answers
) -> Floats | float:
    """By answer."""
    if "topic" not in draws:
        return 0.0
    effects = {name: _value(draws, name, draw) for name in TOPIC_EFFECTS if name in draws}
    offsets = topic_offsets(_predictors(tree), effects, progress_through(draws.sizes["test"]))
    topic = draws.indexes["group"].get_indexer(tree["scores"].dataset["group"])
    return np.asarray(offsets[(*answers.cell, topic[answers.item])])


def _new_students(
    tree: xr.DataTree, prior: xr.Dataset, draw: int, random: np.random.Generator
) -> Floats:
    """Thetas for one draw of the prior."""
    students = tree["observed_data"].sizes["student"]
    if tree.attrs["kind"] == "calibration":
        cohort = _predictors(tree).cohort if "cohort_mean" in prior else np.zeros(students, int)
        mean, sd = population_draws(prior)[:, 0, draw]
        return Population(cohort, mean, sd).draw(random)
    spread = np.atleast_1d(_value(prior, "spread", draw))[_predictors(tree).cohort]
    step = float(_value(prior, "step", draw))
    departures = float(_value(prior, "departures", draw)) if "departures" in prior else 0.0
    walk = Walk(spread, step, departures)
    gaps = tree["constant_data"]["gaps"].to_numpy()
    own = walk.draw(random, students, gaps)
    if "fan" in prior:
        fan = np.atleast_1d(_value(prior, "fan", draw))[_predictors(tree).cohort]
        own *= fan_by_test(fan, progress_through(len(gaps) + 1))
    return _expected(tree, prior, draw) + own
