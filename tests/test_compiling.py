"""Compiled code gives what Python's does, and a broken cache is mended."""

import os
import subprocess
import sys
from collections import deque

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from chaincat_bayes.inference.sampling import compiled
from chaincat_bayes.inference.sampling.density import Density


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_a_model_with_a_loop_linear_algebra_and_python_has_pymcs_own_density():
    @pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
    def in_python(x):
        return np.sort(x)

    with pm.Model() as model:
        steps = pm.Normal("steps", shape=3)
        walk = pytensor.scan(lambda x, y: 0.5 * y + x, steps, np.float64(0), return_updates=False)
        covariance = pt.eye(3) * pm.HalfNormal("scale") + 0.3
        pm.MvNormal("seen", walk, covariance, observed=[0.1, -0.4, 1.0])
        pm.Deterministic("in_order", in_python(steps))
    density = Density(model, dense=True)
    point = np.array([0.3, -0.2, 0.1, 0.4])
    values = {"steps": point[:3], "scale_log__": density.shift[3] + point[3]}
    log_density, gradient = density(point)
    assert log_density == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(values))
    assert_allclose(gradient, model.compile_dlogp(mode="FAST_COMPILE")(values))
    reported = density.groups(point[None, None])["posterior"]
    assert_allclose(reported["in_order"][0, 0], np.sort(point[:3]))


def test_cache_files_that_a_power_cut_emptied_are_compiled_again(tmp_path):
    script = (
        "import pymc as pm, numpy as np, chaincat_bayes as cc\n"
        "from chaincat_bayes.inference.sampling.density import Density\n"
        "from chaincat_bayes.kernels.loop.streams import student_keys\n"
        "with pm.Model() as model: pm.Normal('x')\n"
        "print(student_keys(np.uint64(1), 0, 1), Density(model, True)(np.ones(1)))"
    )
    caches = {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path},cxx=",
    }

    def printed():
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | caches)

    first = printed()
    for pattern, damage in [
        ("*.nbi", lambda _: b""),
        ("*.nbc", lambda whole: whole[:99] + bytes(99)),
    ]:
        files = list(tmp_path.rglob(pattern))
        assert len({file.parent for file in files}) > 1
        for file in files:
            file.write_bytes(damage(file.read_bytes()))
        assert printed() == first


def test_a_stored_function_holds_no_data_and_is_used_only_if_whole_and_the_same(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(compiled, "_FOLDER", tmp_path)
    monkeypatch.setattr(compiled, "_RECENT", deque(maxlen=0))

    def gradient(mean, sd):
        with pm.Model() as model:
            pm.Normal("x", pm.Data("mean", np.array([mean])), sd)
        density = Density(model, dense=True)
        return density(-density.shift)[1].item()

    assert gradient(0.7654321, 1.0) == pytest.approx(0.7654321)
    stored = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert stored
    assert not any(np.float64(0.7654321).tobytes() in content for content in stored.values())
    with monkeypatch.context() as patch:
        patch.delattr(compiled, "compile_graph")
        assert gradient(3.0, 1.0) == pytest.approx(3)

    with pm.Model() as with_answers:
        pm.Bernoulli("right", logit_p=pm.Normal("x"), observed=np.arange(40) % 2)
    Density(with_answers, dense=True)
    assert not any(
        (np.arange(40) % 2).tobytes() in file.read_bytes() for file in tmp_path.iterdir()
    )
    stored = {file: file.read_bytes() for file in tmp_path.iterdir()}

    assert gradient(3.0, 2.0) == pytest.approx(0.75)
    of_another_model = max(set(tmp_path.iterdir()) - set(stored), key=os.path.getsize).read_bytes()
    for content in (of_another_model, of_another_model[:99], b""):
        for file in stored:
            file.write_bytes(content)
        assert gradient(3.0, 1.0) == pytest.approx(3)


def test_a_function_is_used_again_for_other_data_but_not_for_other_constants():
    def density(data, constant):
        with pm.Model() as model:
            pm.Normal("x", pm.Data("mean", np.array(data)), constant)
        return Density(model, dense=True)

    first = density([0.0, 0.0], 1.0)
    kept = len(compiled._RECENT), compiled._RECENT[-1]
    other_data = density([1.0, 2.0, 3.0], 1.0)
    assert (len(compiled._RECENT), compiled._RECENT[-1]) == kept
    other_constant = density([0.0, 0.0], 2.0)
    assert_allclose(other_data(-other_data.shift)[1], [1, 2, 3])
    assert_allclose(other_constant(np.ones(2))[1], -0.25)
    assert_allclose(first(np.ones(2))[1], -1)
