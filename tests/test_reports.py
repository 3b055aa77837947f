import base64
import re
from xml.etree import ElementTree

import pandas as pd
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from plain import assert_in_words

import chaincat_bayes as cc
from chaincat_bayes.report.drawing.labels import short_labels
from chaincat_bayes.report.drawing.tables import readable

NASTY = "<script>$\\x$"


def figures_text(page):
    images = re.findall(r'<img (?!class="for-phones").*?base64,([^"]+)', page)
    return ["".join(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images]


def written(result, folder):
    cc.write_report(result, folder / "again.html")
    assert_in_words(folder / "again.html")
    return BeautifulSoup((folder / "again.html").read_text(), "html.parser")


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


def test_a_report_names_its_input_and_date_and_opens_with_its_verdict(standin, tmp_path):
    simulated = cc.simulate(standin, prior="chained", students=30, keep_log=True, seed=1)
    log = cc.simulated_log(simulated)
    log["test"] = "Progress check " + log["test"].astype(str)
    log.to_csv(tmp_path / "autumn.csv", index=False)
    scores = cc.score(tmp_path / "autumn.csv", standin, prior="chained")
    page = written(scores, tmp_path)
    subject, verdict = (each.get_text() for each in page.select(".subject, .verdict"))
    assert subject == f"Answers: autumn.csv. Bank: fci-standin · {scores.attrs['date']}"
    assert f"to {float(scores.theta[:, -1].mean()):z.2f} at test Progress check 9" in verdict
    labels = [label.get_text() for label in cc.plot_scores(scores).axes[0].get_xticklabels()]
    assert labels == [f"…{number}" for number in range(1, 10)]


def test_a_plan_marks_its_choice_and_sets_new_items_against_their_own_baseline(run, tmp_path):
    design = ("--length", "3,15", "--tests", 9, "--prior", "chained", "--target", 0.01)
    status, *_ = run(
        "plan", "fci-standin", *design, "--students", 200, "--new-items", 1, "-o", tmp_path
    )
    assert status == 0
    result = cc.load(tmp_path / "plan.nc")
    page = written(result, tmp_path)
    assert "75 more than the 60 items of pre-post" in page.select_one(".verdict").get_text()
    assert "design.toml" in page.select_one(".verdict").get_text()
    assert [cell.get_text() for cell in page.select(".marked td")][:3] == [
        "recommended",
        "chained",
        "15",
    ]
    assert "could not run" not in page.get_text()
    gaps = result["gaps"]
    changes = [row.select("td")[-1].get_text() for row in page.select("table")[1].select("tr")[1:]]
    assert changes == [
        f"{x:z.3f}" for x in sorted(gaps["first_rmse"].values - gaps["rmse"].values[0])
    ]


def test_a_table_is_in_words():
    table = pd.DataFrame({"statistic": ["q3_min"], "item": "my_q3", "tied": True, "b_sd": -1e-5})
    shown = readable(table)
    assert shown.headings == ["statistic", "item", "tied", "SD of b"]
    assert shown.rows == [["lowest Yen's Q3", "my_q3", "yes", "0.000"]]


WORDS = st.lists(
    st.sampled_from(["Progress check ", "week", "1", "10", "_", " of the autumn", "é"])
)


@given(st.lists(WORDS.map("".join) | st.text(), min_size=1, max_size=12), st.integers(8, 30))
def test_short_labels_fit_and_stay_apart(names, most):
    labels = short_labels(names, most)
    assert max(map(len, labels)) <= most
    assert len(set(labels)) == len(set(names))
    if max(map(len, names)) <= most:
        assert labels == names


def test_short_labels_keep_the_part_that_differs():
    assert short_labels(
        ["Quiz for week 9 of the autumn", "Quiz for week 10 of the autumn"], 12
    ) == [
        "…9…",
        "…10…",
    ]


def test_many_groups_get_their_own_colours_and_a_legend_that_fits():
    groups = [f"Conservation of something, part {number}" for number in range(24)]
    bank = cc.Bank([f"q{number}" for number in range(24)], 1, 0, groups=groups)
    figure = cc.plot_item_use(cc.simulate(bank, prior="chained", students=8, seed=1))
    assert len({bar.get_facecolor() for bar in figure.axes[0].patches}) == 24
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.width
