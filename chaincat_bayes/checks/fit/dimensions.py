"""An exploratory factor analysis of the tetrachoric correlations, so that dimensions can be named."""

import numpy as np
import xarray as xr

from ...data.errors import listed
from ...irt.maths import Floats, Ints
from .predictive import FAMILY_LEVEL
from .statistics import LEAST_TOGETHER
from .tetrachoric import correlation_matrix, middle_cuts, tetrachoric

_ROUNDS = 200
_MOST_COMMUNALITY = 0.98
_ITEMS_A_FACTOR = 3  # the fewest that can identify one
_SALIENT = 0.3  # a loading
_BY_DIFFICULTY = 0.7  # the correlation of two factors' difference with the items' shares right


def principal_axes(correlations: Floats, factors: int) -> Floats:
    """Unrotated loadings, with the communalities iterated."""
    reduced = correlations.copy()
    for _ in range(_ROUNDS):
        values, axes = np.linalg.eigh(reduced)
        loadings = (axes * np.sqrt(np.maximum(values, 1e-6)))[:, : -factors - 1 : -1]
        communalities = np.minimum((loadings**2).sum(axis=1), _MOST_COMMUNALITY)
        if abs(communalities - reduced.diagonal()).max() < 1e-4:
            break
        np.fill_diagonal(reduced, communalities)
    return np.asarray(loadings)


def _varimax(loadings: Floats) -> Floats:
    """Kaiser's (1958) rotation, with each item's loadings normalised."""
    lengths = np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-9)
    normalised = rotated = loadings / lengths
    for _ in range(_ROUNDS):
        gradient = normalised.T @ (rotated**3 - rotated * (rotated**2).mean(axis=0))
        left, _, right = np.linalg.svd(gradient)
        rotated = normalised @ left @ right
    return np.asarray(rotated * lengths)


def promax(loadings: Floats) -> tuple[Floats, Floats]:
    """The pattern and the factors' correlations, by a power of 4 (Hendrickson and White 1964).

    The factor that explains most comes first, and each is turned to load mostly upwards.
    """
    orthogonal = _varimax(loadings)
    transform, *_ = np.linalg.lstsq(orthogonal, orthogonal * abs(orthogonal) ** 3)
    transform *= np.sqrt(np.linalg.pinv(transform.T @ transform).diagonal())
    pattern = orthogonal @ transform
    transform *= np.where(pattern.sum(axis=0) < 0, -1, 1)
    transform = transform[:, np.argsort(-(pattern**2).sum(axis=0))]
    return orthogonal @ transform, np.linalg.pinv(transform.T @ transform)


def parallel_components(checks: xr.Dataset) -> int:
    """How many Horn's parallel analysis keeps."""
    is_above = checks["eigenvalue"].to_numpy() > checks["eigenvalue_parallel"].to_numpy()
    return int(np.cumprod(is_above).sum())


def has_more_dimensions(checks: xr.Dataset) -> bool:
    return bool(checks["p_value"].sel(statistic="second_eigenvalue") < FAMILY_LEVEL)


def with_loadings(checks: xr.Dataset, marks: Ints) -> xr.Dataset:
    """Add `loading` and `factor_correlation`, if one dimension is not enough."""
    items = marks.shape[1]
    factors = min(max(parallel_components(checks), 2), items // _ITEMS_A_FACTOR)
    if factors < 2 or not has_more_dimensions(checks):
        return checks
    answered = (marks >= 0).astype(np.float32)
    right = (marks >= middle_cuts(marks)).astype(np.float32)
    together, first, both = np.array(
        [answered.T @ answered, right.T @ answered, right.T @ right], float
    )
    pairs = np.nonzero(np.triu(together >= LEAST_TOGETHER, 1))
    by_pair = tetrachoric(together[pairs], first[pairs], first.T[pairs], both[pairs])
    pattern, between = promax(principal_axes(correlation_matrix(items, pairs, by_pair), factors))
    return checks.assign(
        loading=(("item", "dimension"), pattern),
        factor_correlation=(("dimension", "other_dimension"), between),
        share_right=("item", first.diagonal() / together.diagonal()),
    ).assign_coords(dimension=range(1, factors + 1), other_dimension=range(1, factors + 1))


def on_loadings(checks: xr.Dataset) -> list[str]:
    """Each dimension's items, strongest first."""
    if "loading" not in checks:
        return []
    loadings = checks["loading"].to_pandas()
    strongest = loadings.abs().idxmax(axis=1)
    parts = []
    sizes = []
    for dimension, column in loadings.items():
        own = column[(strongest == dimension) & (column.abs() >= _SALIENT)]
        items = own.sort_values(key=abs, ascending=False).index
        sizes.append(len(items))
        parts.append(f"Dimension {dimension} has {listed(items, 8) or 'no item clearly'}.")
    between = checks["factor_correlation"].to_numpy()[np.triu_indices(len(parts), 1)]
    span = " to ".join(dict.fromkeys(f"{end:z.2f}" for end in (between.min(), between.max())))
    line = f"{' '.join(parts)} They correlate {span}, and dimensions.csv has the loadings."
    by_difficulty = np.corrcoef(loadings[1] - loadings[2], checks["share_right"])[0, 1]
    if abs(by_difficulty) > _BY_DIFFICULTY and min(sizes[:2]) >= _ITEMS_A_FACTOR:
        return [
            f"{line} The first two part easy items from hard ones, which guessing can do in a test of "
            "one dimension."
        ]
    advice = (
        "For right-or-wrong items, the bifactor model says whether groups are worth scoring apart."
    )
    return [f"{line} {advice}"]
