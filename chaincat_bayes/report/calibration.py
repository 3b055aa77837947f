"""The report of a calibration."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ..checks.findings import dependent_pairs
from ..checks.predictive import FAMILY_LEVEL
from ..data.results import table_of
from .page import Section
from .style import BLUE, GREY, INK, RED, panels
from .wording import calibration_findings, sampling_summary

_MOST_CURVES = 48


def sections(fit: xr.DataTree) -> list[Section]:
    checks = fit["checks"].to_dataset()
    students = table_of(fit["students"])
    whole = checks[["observed", "p_value"]].assign(
        {f"model_{end}": checks["reference"].sel(end=end, drop=True) for end in ("lower", "upper")}
    )
    models = [
        Section(
            "Item models",
            "Ranked by how well each predicts a student who was left out. Within two errors is a tie.",
            table=table_of(fit[name]),
        )
        for name in {"models"} & set(fit.children)
    ]
    return [
        Section("Findings", points=calibration_findings(fit)),
        *models,
        Section(
            "Items", sampling_summary(fit), table=table_of(fit["items"]).drop(columns="in_bank")
        ),
        Section(
            "The whole test",
            "Each statistic stands beside the central 90% of its values in data replicated from the "
            "posterior, with the same blanks. A small p value means more than the model would give. "
            "With thousands of students even a slight misfit shows, so judge its size too.",
            _whole_test(checks),
            table_of(whole),
        ),
        Section(
            "Local dependence",
            "Yen's Q3 is the correlation of two items' residuals. Grey pairs were seldom or never "
            f"answered together. A fitting model has any pair listed {FAMILY_LEVEL:.0%} of the time.",
            _dependence(checks),
            dependent_pairs(checks),
        ),
        Section(
            "Item fit",
            "Students are grouped by theta from their other answers. Dots are the share right; the "
            "line and band are the model's and its 90% predictive range. Misfitting items are red."
            + (
                f" The {_MOST_CURVES} worst are drawn."
                if checks.sizes["item"] > _MOST_CURVES
                else ""
            ),
            _curves(checks),
        ),
        Section(
            "Person fit",
            "Person fit is l_z: negative where a student missed easy items and got hard ones. Its p "
            "value is among replicated students of like theta. --drop-aberrant refits without them.",
            table=students[students["flags"].str.contains("aberrant")].dropna(axis=1, how="all"),
        ),
    ]


def _whole_test(checks: xr.Dataset) -> Figure:
    figure, (scree, information) = panels(2, 2, 2.8)
    x = checks["component"]
    scree.fill_between(
        x, *checks["eigenvalue_reference"], alpha=0.25, lw=0, label="One dimension (90%)"
    )
    scree.plot(x, checks["eigenvalue_parallel"], "--", color=GREY, label="Parallel analysis (95%)")
    scree.plot(x, checks["eigenvalue"], "o-", color=INK, lw=1, label="Observed")
    scree.set(title="Tetrachoric eigenvalues", xlabel="Component", xticks=x, ylim=(0, None))
    scree.legend()
    information.fill_between(checks["theta"], *checks["information_band"], alpha=0.25, lw=0)
    information.plot(checks["theta"], checks["information"])
    information.set(title="Test information, with its 90% interval", xlabel="Theta", ylim=(0, None))
    return figure


def _dependence(checks: xr.Dataset) -> Figure:
    figure, (axis,) = panels(1, 1, 4.8)
    excess = (checks["q3"] - checks["q3_expected"]).to_numpy()
    reach = max(0.2, float(np.abs(np.nan_to_num(excess)).max()))
    image = axis.imshow(excess, cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="none")
    places = np.arange(len(excess))[:: -(-len(excess) // 40)]
    names = [name[:12] for name in checks["item"].to_numpy()[places]]
    axis.set_xticks(places, names, rotation=90, size=7)
    axis.set_yticks(places, names, size=7)
    axis.set_facecolor("#ccc")
    figure.colorbar(image, label="Q3 less its expected value", shrink=0.7)
    return figure


def _curves(checks: xr.Dataset) -> Figure:
    """All items on one pair of axes, a cell each, as dozens of axes take seconds to lay out."""
    shown = np.sort(np.argsort(checks["item_p"].to_numpy(), kind="stable")[:_MOST_CURVES])
    figure, (axis,) = panels(1, 1, 1.25 * -(-len(shown) // 6))
    checks = checks.drop_dims(["student", "other_item"]).isel(item=shown)
    theta, observed, modelled = (
        checks[f"curve_{name}"].to_numpy() for name in ("theta", "observed", "modelled")
    )
    for place, name in enumerate(checks["item"].to_numpy()):
        left = 6.2 * (place % 6)
        bottom = -1.45 * (place // 6)
        seen = np.isfinite(theta[place])
        x = left + theta[place, seen].clip(-2.5, 2.5)
        colour = RED if checks["item_family_p"][place] < FAMILY_LEVEL else INK
        axis.plot(
            left + np.array([-2.5, -2.5, 2.5]), bottom + np.array([1, 0, 0]), color=GREY, lw=0.6
        )
        band = bottom + checks["curve_band"].to_numpy()[:, place, seen]
        axis.fill_between(x, *band, color=BLUE, alpha=0.25, lw=0)
        axis.plot(x, bottom + modelled[place, seen], color=BLUE, lw=1)
        axis.plot(x, bottom + observed[place, seen], "o", color=colour, ms=2.5)
        axis.text(left - 2.5, bottom + 1.07, name[:18], color=colour, size=8)
    axis.set_axis_off()
    axis.margins(0.01, 0.03)
    figure.supxlabel(
        "In each cell theta runs from -2.5 to 2.5, and the share right from 0 to 1.", size=8
    )
    return figure
