"""The report of a calibration. It goes to colleagues with the bank, so it names no student."""

import pandas as pd
import xarray as xr

from ...checks.fit.findings import dependent_pairs, is_adaptive, on_extreme_scores
from ...checks.fit.predictive import FAMILY_LEVEL
from ...checks.items.item_findings import calibration_findings, describe_bank, to_act_on
from ...checks.items.subscores import bifactor_findings
from ...data.errors import counted, without_names
from ...data.results import settings, table_of
from ..drawing.page import Section
from ..drawing.style import Plot
from ..wording import sampling_summary
from . import plots as plots
from .dimensions import bifactor_sections, loading_sections
from .manuscript import form_sections, parameter_section
from .tables import calibration_tables, worst_first

# The thresholds and the intervals have a table of their own.
_IN_BRIEF = r"^(?!in_bank$|b\d+(_sd)?$|.*_(lower|upper)$)"
_SIZE = (
    "The effect is a log odds ratio at equal theta, positive where the item is harder. ETS delta is "
    "-2.35 times that: class A is negligible, B moderate and C large. A flag allows for looking at "
    "every item, and an interval or a class does not."
)


def verdict(fit: xr.DataTree) -> list[str]:
    """What to act on comes first, after any bifactor fit that was asked for."""
    checks = fit["checks"].to_dataset()
    on_the_test = [line for line in checks["findings"].to_numpy() if "reliability is" in line]
    pressing = [*to_act_on(fit), *on_extreme_scores(checks)]
    on_the_bank = [describe_bank(fit), *settings(fit)["link_findings"]]
    return [*bifactor_findings(fit), *pressing, *on_the_bank, *on_the_test]


def sections(fit: xr.DataTree) -> list[Section]:
    tables = calibration_tables(fit)
    said = verdict(fit)
    findings = [without_names(line) for line in calibration_findings(fit) if line not in said]
    found = [Section("Findings", points=findings)]
    if "models" in tables:
        text = "Ranked by how well each predicts a student left out. Within two errors is a tie."
        found.append(Section("Item models", text, table=tables["models"]))
    found += [
        Section(
            "Items",
            "Flagged items come first, and then the worst fits. Item rest is the correlation with the "
            "score on the other items. Misfit is a chi-square of the marks against the item's curve, "
            f"and a small p means more than the model would give. {sampling_summary(fit)}",
            table=worst_first(tables["items"]).filter(regex=_IN_BRIEF),
        ),
        parameter_section(fit, tables["items"]),
        *form_sections(fit, tables),
        Section("Wright map", _on_wright_map(fit), plots.plot_wright_map),
        *_category_sections(fit),
        *_link_sections(fit, tables),
        *bifactor_sections(fit, tables),
    ]
    if "options" in tables:
        text = (
            "The right option is black. A wrong one that peaks among middling students, or that rises "
            "with theta, marks a lasting misconception or a wrong key. options.csv has the counts."
        )
        found.append(Section("Options", text + _cut_short(tables["options"]), plots.plot_options))
    return found + _check_sections(fit, tables)


def _on_wright_map(fit: xr.DataTree) -> str:
    text = "A student has an even chance, guessing aside, on an item that is level with them."
    if "categories" in fit.children:
        text += " With partial credit, :2 after a name is the even chance of a mark of 2 or more."
    return text


def _category_sections(fit: xr.DataTree) -> list[Section]:
    if "categories" not in fit.children:
        return []
    text = (
        "The chance of each mark, for the items with partial credit. A mark whose curve is nowhere "
        "the highest is rare, and might be merged with its neighbour."
    )
    return [Section("Marks", text + _cut_short(fit["categories"]), plots.plot_categories)]


def _cut_short(table: pd.DataFrame | xr.DataTree) -> str:
    is_cut = len(set(table["item"].to_numpy())) > plots.MOST_CURVES
    return f" {plots.MOST_CURVES} items are drawn." if is_cut else ""


def differences_section(title: str, text: str, table: pd.DataFrame, plot: Plot[[]]) -> Section:
    table = table.sort_values("effect", key=abs, ascending=False)
    table = table.sort_values("flagged", ascending=False, kind="stable")
    return Section(title, f"{text} {_SIZE}", plot, table.drop(columns=["b_lower", "b_upper"]))


def _link_sections(fit: xr.DataTree, tables: dict[str, pd.DataFrame]) -> list[Section]:
    found = []
    if "cohorts" in tables:
        text = "Their mean theta with its posterior SD, and their spread, on the bank's scale."
        found.append(Section("The students", text, table=tables["cohorts"]))
    if len(tables.get("drift", ())):
        text = "Each anchor, as these students met it, beside the bank."
        found.append(differences_section("Drift", text, tables["drift"], plots.plot_drift))
    if len(tables.get("dif", ())):
        reference = tables["cohorts"]["cohort"].iloc[0]
        text = f"Each item, for each cohort, beside {settings(fit)['by']} {reference}."
        found += [
            differences_section(
                "Differential item functioning", text, tables["dif"], plots.plot_dif
            ),
            Section(
                "Each cohort's curves",
                "The observed share right at equal theta. Flagged items are red, and the largest "
                f"differences come first.{_cut_short(tables['dif'])}",
                plots.plot_cohort_items,
            ),
        ]
    return found


def _check_sections(fit: xr.DataTree, tables: dict[str, pd.DataFrame]) -> list[Section]:
    checks = fit["checks"].to_dataset()
    found = [Section("Information", "The band is its 90% interval.", plots.plot_information)]
    if not is_adaptive(checks):
        ends = {
            f"model_{end}": checks["reference"].sel(end=end, drop=True)
            for end in ("lower", "upper")
        }
        found.append(
            Section(
                "The whole test",
                "Each statistic stands beside the central 90% of its values in data replicated from "
                "the posterior, with the same blanks. A small p value means more than the model would "
                "give. With thousands of students even a slight misfit shows, so judge its size too.",
                plots.plot_dimensions,
                table_of(checks[["observed", "p_value"]].assign(ends)),
            )
        )
    found += [
        *loading_sections(fit),
        Section(
            "Local dependence",
            "Yen's Q3 is the correlation of two items' residuals. Grey pairs were seldom or never "
            f"answered together. A fitting model has any listed up to {FAMILY_LEVEL:.0%} of the time.",
            plots.plot_dependence,
            dependent_pairs(checks),
        ),
        Section(
            "Item fit",
            "Dots are the share of the marks earned; the line and band are the model's and its 90% "
            "predictive range. The worst fits come first, and misfitting items are red."
            f"{_cut_short(fit['checks'])}",
            plots.plot_item_fit,
        ),
    ]
    if (students := tables.get("students")) is not None:
        aberrant = int(students["flags"].str.contains("aberrant").sum())
        text = (
            f"{counted(aberrant, 'student')} of {len(students):,} missed easy items or got hard ones, "
            "by the statistic l_z. students.csv names them, and --drop-aberrant refits without them."
        )
        found.append(Section("Person fit", text))
    return found
