"""Split HMC may steer by approximate gradients, as `track` does on a large log."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_same_posterior

import chaincat_bayes as cc
from chaincat_bayes.inference.models.growth import expansion
from chaincat_bayes.inference.models.growth.building import GrowthModel, read_growth
from chaincat_bayes.inference.sampling.density import Density
from chaincat_bayes.inference.sampling.sample import sample_quickly
from chaincat_bayes.inference.sampling.split_hmc import RoughGradients


class Misled:
    """A density whose gradient is off by a constant."""

    def __init__(self, density, error):
        self.density = density
        self.error = error
        self.shift = density.shift
        self.useful_cores = density.useful_cores

    def __call__(self, point):
        value, gradient = self.density(point)
        return value, gradient + self.error


@pytest.mark.parametrize(("error", "is_used"), [(0.1, True), (3.0, False)])
def test_a_wrong_gradient_leaves_the_posterior_right(error, is_used):
    with pm.Model() as model:
        pm.Gamma("x", 6, 2, shape=3)
    density = Density(model, dense=True)

    def roughen():
        return RoughGradients(Misled(density, error), Misled(density, error))

    tree = sample_quickly(density, True, 3000, 4, 1, None, roughen=roughen)
    assert tree["sample_stats"].attrs["sampler"] == "split HMC"
    assert (tree["sample_stats"]["n_steps"] == 5).all() == is_used
    # Without the Metropolis step, the smaller error would move the mean by 0.12.
    draws = tree["posterior"]["x"]
    assert_allclose([draws.mean(), draws.std()], [3, 6**0.5 / 2], atol=0.03)


@pytest.fixture(scope="module")
def large_log(standin):
    options = {"balance": True, "students": 800, "class_size": 800, "keep_log": True, "seed": 1}
    return cc.read_log(cc.simulated_log(cc.simulate(standin, **options)))


@pytest.fixture(scope="module")
def built(standin, large_log):
    built = GrowthModel(read_growth(large_log, standin))
    built.fit_layout()
    return built


def test_the_expansion_gives_nearly_the_gradient_and_exactly_the_density(built, random):
    density = built.density
    rough = expansion.rough_gradients(built.likelihood, density)
    for point in random.standard_normal((5, len(density.shift))):
        for scale, allowed in [(0.01, 0.002), (1.0, 0.5)]:
            value, gradient = density(scale * point)
            rough_value, rough_gradient = rough.at_the_end(scale * point)
            assert rough_value == pytest.approx(value, abs=1e-6)
            assert abs(rough_gradient - gradient).max() < allowed
            assert np.array_equal(rough.on_the_way(scale * point)[1], rough_gradient)


def test_rough_gradients_give_the_posterior_that_exact_ones_do(built):
    def roughen():
        return expansion.rough_gradients(built.likelihood, built.density)

    rough = sample_quickly(built.density, True, None, 4, 1, None, roughen=roughen)
    exact = sample_quickly(built.density, True, None, 4, 2, None)
    assert (rough["sample_stats"]["n_steps"] == 5).all()
    names = ["curve", "spread", "fan", "step", "departures", "consistency", "practice", "topic"]
    assert_same_posterior(rough, exact, names)


def test_the_expansion_allows_for_a_model_with_no_departures(standin, large_log):
    built = GrowthModel(read_growth(large_log, standin, prior=cc.Hierarchical(departures=0)))
    built.fit_layout()
    rough = expansion.rough_gradients(built.likelihood, built.density)
    point = np.full(len(built.density.shift), 0.01)
    assert_allclose(rough.at_the_end(point)[1], built.density(point)[1], atol=0.002)
