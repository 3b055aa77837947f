import base64
import re
from xml.etree import ElementTree

import pandas as pd

import chaincat_bayes as cc

NASTY = "<script>$\\x$"


def figures_text(page):
    images = re.findall(r"base64,([^\"]+)", page)
    return ["".join(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images]


def test_a_simulations_report_gives_its_figures_and_needs_no_network(standin, tmp_path):
    result = cc.simulate(standin, scenario="paper", prior="chained", students=50, seed=1)
    cc.save(result, tmp_path / "saved.nc")
    cc.write_report(cc.load(tmp_path / "saved.nc"), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"is {float(result.rmse.mean()):.3f} (Monte Carlo" in page
    assert "synthetic" in page
    assert "http" not in re.sub(r"base64,[^\"]+", "", page)
    paths, errors, use = figures_text(page)
    assert "step 0 to 0.5" in paths
    assert "Coverage" in errors
    assert "Kinematics" in use


def test_the_users_text_stays_text(tmp_path):
    bank = cc.Bank([NASTY, "b"], 1, 0, groups=[NASTY, "_g"])
    log = pd.DataFrame({"student": NASTY, "test": NASTY, "item": bank.items, "response": 1})
    cc.write_report(cc.score(log, bank), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert all(NASTY in text for text in figures_text(page))


def test_a_reports_figures_are_public(standin):
    simulated = cc.simulate(standin, prior="chained", students=8, keep_log=True, seed=1)
    scores = cc.score(cc.simulated_log(simulated), standin, prior="chained")
    rmse = cc.plot_errors(simulated).axes[0].lines[0].get_ydata()
    assert list(rmse) == list(simulated.rmse[0])
    (axis,) = cc.plot_students(scores, [3]).axes
    assert list(axis.lines[0].get_ydata()) == list(scores.theta.sel(student="3"))
    shares = [bar.get_height() for bar in cc.plot_item_use(scores).axes[0].patches]
    assert round(sum(shares), 6) == 5
