import arviz as az
import numpy as np


def assert_same_posterior(first, second, names):
    """Means and SDs agree within Monte Carlo error: 4.5 standard errors, as there are hundreds."""
    for name in names:
        draws = [tree["posterior"][name] for tree in (first, second)]
        for method in ("mean", "sd"):
            summarise = np.mean if method == "mean" else np.std
            one, other = (summarise(values.to_numpy(), axis=(0, 1)) for values in draws)
            error = np.hypot(*(az.mcse(values, method=method).to_numpy() for values in draws))
            assert (abs(one - other) <= 4.5 * error + 1e-9).all(), (name, method, one, other, error)
