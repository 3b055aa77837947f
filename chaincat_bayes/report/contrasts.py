"""What a track says of its cohorts and its raw scores, in sentences and tables."""

import pandas as pd
import xarray as xr

from ..data.errors import counted, listed
from ..data.results import settings, table_of
from .class_gain import ClassGain

_ENDS = ["estimate", "lower", "upper"]
_COLUMNS = {
    "cohorts": ["cohort", "measure", *_ENDS, "students"],
    "contrasts": ["cohort", "versus", "measure", *_ENDS],
    "classes": ["class", "measure", *_ENDS, "students", "cohort"],
}
_IN_WORDS = {
    "start": "start, theta",
    "theta": "gain, theta",
    "cohens_d": "latent d",
    "percent_correct": "points",
    "normalised": "Hake's g",
}
_RAW_IN_WORDS = {
    "first_percent": "first %",
    "last_percent": "last %",
    "points_se": "its SE",
    "normalised": "raw g",
    "cohens_d": "raw d",
}


def cohort_tables(fit: xr.DataTree) -> dict[str, pd.DataFrame]:
    """Those of `cohorts`, `contrasts`, `classes` and `raw` that it has, by file name."""
    tables = {
        name: table_of(fit[name], columns[0], "measure").filter(columns)
        for name, columns in _COLUMNS.items()
        if name in fit.children
    }
    return tables | ({"raw": table_of(fit["raw"])} if "raw" in fit.children else {})


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """A table to be read, in which the model's d cannot be taken for the raw one."""
    if "measure" in table:
        return table.assign(measure=table["measure"].map(_IN_WORDS))
    return table.rename(columns=_RAW_IN_WORDS)


def opening(fit: xr.DataTree) -> list[str]:
    """The sentences that a track opens with."""
    of_cohorts = _cohort_sentences(fit) if "cohorts" in fit.children else []
    return [*of_cohorts, ClassGain.of_track(fit).headline(), *_raw_sentences(fit)]


def _with_interval(row: xr.Dataset, measure: str, digits: int = 2, called: str = "") -> str:
    estimate, lower, upper = (
        f"{float(row[end].sel(measure=measure)):z.{digits}f}" for end in _ENDS
    )
    return f"{estimate} ({called}{lower} to {upper})"


def _cohort_sentences(fit: xr.DataTree) -> list[str]:
    used = settings(fit)
    cohorts = fit["cohorts"].to_dataset()
    contrasts = fit["contrasts"].to_dataset()
    interval = f"{used['level']:.0%} interval "
    allowances = []
    if used["classes"]:
        allowances.append(f"allowing for the differences between {used['classes']:,} classes")
    if used["adjust"]:
        allowances.append(f"adjusted for {' and '.join(used['adjust'])}")
    allowing = "".join(f", {words}" for words in allowances)

    def path(name: str) -> str:
        row = cohorts.sel(cohort=name)
        return (
            f"{name} ({counted(int(row['students']), 'student')}) started at "
            f"{_with_interval(row, 'start')} and gained {_with_interval(row, 'theta')}"
        )

    sentences = []
    for name in contrasts["cohort"].to_numpy():
        row = contrasts.sel(cohort=name)
        versus = row["versus"].item()
        gain = row.sel(measure="theta")
        verdict = f"it is not clear whether {name} or {versus} gained more"
        if gain["lower"] > 0 or gain["upper"] < 0:
            verdict = f"{name} gained {'more' if gain['lower'] > 0 else 'less'} than {versus}"
        sentences.append(
            f"By {used['by']}{allowing}, {verdict}: {name} minus {versus} is "
            f"{_with_interval(row, 'theta', called=interval)} in theta, "
            f"{_with_interval(row, 'cohens_d')} in latent d, "
            f"{_with_interval(row, 'percent_correct', 1)} in points and "
            f"{_with_interval(row, 'normalised')} in Hake's g."
        )
    if used["confounded"] and used["classes"]:
        sentences[0] += (
            f" But with one class a cohort ({listed(used['confounded'])}), the {used['by']} cannot be "
            "told from the class."
        )
    paths = "; ".join(map(path, cohorts["cohort"].to_numpy()))
    return [*sentences, f"In theta, {paths}."]


def _raw_sentences(fit: xr.DataTree) -> list[str]:
    if "raw" not in fit.children:
        return []
    raw = table_of(fit["raw"]).iloc[0]
    sizes = {"Hake's g": raw["normalised"], "d": raw["cohens_d"]}
    in_sizes = "".join(f", {name} {size:z.2f}" for name, size in sizes.items() if pd.notna(size))
    return [
        f"In raw scores, the {counted(int(raw['students']), 'matched student')} went from "
        f"{raw['first_percent']:.1f}% to {raw['last_percent']:.1f}% right: "
        f"{raw['points']:+z.1f} points{in_sizes}."
    ]
