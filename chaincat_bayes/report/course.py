"""The instructor's report on a class."""

import xarray as xr

from ..data.results import settings, table_of
from .class_gain import ClassGain
from .curve import plot_curve
from .page import Section
from .scores import flagged_sections, paths_section


def sections(summary: xr.Dataset) -> list[Section]:
    level = settings(summary)["level"]
    gain = ClassGain.of_summary(summary)
    by_group = summary.drop_dims(["student", "test"])
    groups = table_of(by_group[["answers", "share_right", "share_expected"]])
    z = ((by_group["share_right"] - by_group["share_expected"]) / by_group["share_se"]).to_numpy()
    groups["reading"] = ["weaker" if x < -2 else "stronger" if x > 2 else "as expected" for x in z]
    return [
        Section(
            "The class's curve and gain",
            f"{gain.headline()} The band is the curve's {level:.0%} interval. Theta is on "
            "the bank's scale: its calibration sample has mean 0 and SD 1.",
            plot_curve(summary),
            points=gain.findings,
        ),
        *flagged_sections(gain),
        Section(
            "Participation",
            table=table_of(summary[["date", "open", "finished", "unfinished", "not_started"]]),
        ),
        Section(
            "Results by content group",
            "Students get questions that suit them, so the share right says little alone. Compare it "
            "with the share expected from their overall proficiency. A group is called weaker or "
            "stronger when the two are more than two standard errors apart.",
            table=groups,
        ),
        paths_section(summary, level),
    ]
