"""Every state of the students' page, and the reports, in real browsers. Screenshots go to tmp_path."""

import base64
import io
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright
from served import other_program

import chaincat_bayes as cc
from analyses.live.client import serving
from chaincat_bayes.course.demo import demo_course
from chaincat_bayes.store.record import Record

PHONE = {"width": 390, "height": 760}
ZOOMED = {"width": 195, "height": 380}  # that phone at 200%
LAPTOP = {"width": 1280, "height": 800}
TEXT = (
    r"<b>A</b> cart costs $5, and two cost $10. It has $\vec{F} = m\vec{a}$ and "
    r"$v = \sqrt{2gh\left(1 + \frac{r^2}{R^2}\right)}$. "
    r"With $F=ma+mg+kx+bv+qE+T+N+f$, which follows from "
    r"\[ \int_0^t F(t')\,dt' = m v_1 + m v_2 + m v_3 + m v_4 + m v_5 + m v_6 + m v_7 \]"
)
CHOICES = r"$\frac{1}{2} m|v|^2$|9.8 m/s$^2$|$5"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as driver:
        if request.param == "chromium":
            program = os.environ.get("CHAINCAT_BROWSER") or shutil.which("chromium")
            options = {"args": ["--disable-background-networking", "--disable-quic"]}
        else:
            program = os.environ.get(
                "CHAINCAT_FIREFOX"
            )  # Playwright cannot drive one as old as 140
            options = {"channel": "moz-firefox"}
        if not program:
            pytest.skip("needs a browser: set CHAINCAT_BROWSER to Chromium, or CHAINCAT_FIREFOX")
        yield driver[request.param].launch(executable_path=program, **options)


@pytest.fixture
def page(browser):
    is_chromium = browser.browser_type.name == "chromium"  # Playwright has no touch for Firefox
    page = browser.new_page(viewport=PHONE, **({"has_touch": True} if is_chromium else {}))
    page.press_on = lambda target: target.tap() if is_chromium else target.click()
    requests = []
    page.on(
        "request", lambda request: requests.append((request.url, request.headers.get("referer")))
    )
    yield page
    page.close()
    for url, referrer in requests:
        assert re.match(r"http://127\.0\.0\.1:|data:|file:", url)
        assert not referrer


def serious_faults(page):
    found = Axe().run(page).response["violations"]
    return [
        (each["id"], each["nodes"][0]["html"])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]


def look(page, picture, sizes=(ZOOMED, LAPTOP, PHONE)):
    """Nothing overflows, and axe finds nothing serious on a phone."""
    for size in sizes:
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        page.screenshot(path=f"{picture}-{size['width']}.png", full_page=True)
    assert serious_faults(page) == []


def new_course(folder, students, booklet=False, **design):
    """Twelve questions, all keyed A. Those with text have a wide, transparent figure."""
    ImageDraw.Draw(figure := Image.new("RGBA", (1600, 300))).line(
        [0, 290, 800, 10, 1600, 290], "black", 9
    )
    figure.save(folder / "ramp.png")
    items = [f"Q{number}" for number in range(11, 23)]
    shown = (
        {} if booklet else {"text": TEXT, "choices": CHOICES, "image": "ramp.png", "alt": "A ramp"}
    )
    pd.DataFrame({"item": items, "key": "A"} | shown).to_csv(folder / "questions.csv", index=False)
    bank = cc.Bank(items, 1.7, np.linspace(-2, 2, 12))
    design = {"length": 5, "tests": 4, "seed": 1, "title": "Mechanics"} | design
    course = cc.Course.create(folder / "course.db", bank, folder / "questions.csv", **design)
    course.enrol(students)
    return course


def sit(course, student, choices):
    for choice in choices:
        course.answer(student, course.next_item(student), choice)


def links_of(course, server):
    return course.links(f"http://127.0.0.1:{server.port}").set_index("student").link


def heading(page, text):
    page.get_by_role("heading", level=1, name=text, exact=True).wait_for(timeout=10_000)


def test_a_whole_test_by_touch_and_keyboard(page, tmp_path):
    course = new_course(tmp_path, ["a"])
    course.open()
    with serving(course.path) as server:
        page.goto(links_of(course, server)["a"])
        look(page, tmp_path / "open")
        page.press_on(page.get_by_role("button", name="Start test 1"))
        heading(page, "Test 1: 1 of 5")
        assert page.evaluate("document.fonts.load('1em Formulas').then(fonts => fonts.length)") == 1
        assert "<b>A</b> cart costs $5, and two cost $10." in page.locator("legend").inner_text()
        above, below = (page.locator("label mfrac > *").nth(k).bounding_box()["y"] for k in (0, 1))
        assert above < below - 5
        look(page, tmp_path / "question")
        page.press_on(page.get_by_text("Enlarge the figure"))
        assert page.locator(".enlarged img").bounding_box()["width"] == 1600
        look(page, tmp_path / "enlarged", [PHONE])
        for position in range(1, 6):
            heading(page, f"Test 1: {position} of 5")
            if position % 2:
                page.press_on(page.get_by_text("9.8 m/s"))
                page.press_on(page.get_by_role("button", name="Submit answer"))
            else:
                while page.evaluate("document.activeElement.type") != "radio":
                    page.keyboard.press("Tab")
                for key in ("ArrowDown", "ArrowDown", "Enter"):
                    page.keyboard.press(key)
        heading(page, "Test 1 is finished and saved")
    assert "".join(course.export().choice) == "BCBCB"


def test_each_student_is_told_what_happened(page, tmp_path, monkeypatch):
    students = ["strong", "weak", "cut", "absent", "made up", "resumes", "rushes"]
    course, clock = new_course(tmp_path, students), iter(range(0, 10**6, 40))
    monkeypatch.setattr(Record, "_now", lambda _: str(np.datetime64(next(clock), "s")))
    with serving(course.path) as server:
        links = links_of(course, server)

        def told(student, title, *words):
            page.goto(links[student])
            heading(page, title)
            text = page.locator("main").inner_text()
            assert all(each in text for each in words), text
            assert not re.search(r"\d\.\d|theta|Uncertain", text)
            look(page, tmp_path / f"{student}-{title}")

        def dot_and_zones():
            dot = float(page.locator("circle").get_attribute("cy"))
            return dot, re.sub(r"<(path|polyline|circle).*", "", page.locator("svg").inner_html())

        told("strong", "No test is open for you")
        course.open("2026-09-07")
        for student, choices in [
            ("strong", "AABAA"),
            ("weak", "BBABB"),
            ("cut", "AB"),
            ("resumes", "A"),
        ]:
            sit(course, student, choices)
        sit(course, "rushes", "ABABA")
        told("strong", "Test 1 is finished and saved", "all your 5 answers", "Proficient")
        high, frame = dot_and_zones()
        told("weak", "Test 1 is finished and saved", "Beginning", "not what you can learn")
        low, same_frame = dot_and_zones()
        assert (high < low - 60, frame) == (True, same_frame)
        course.close()
        told("cut", "Test 1 closed before you finished", "2 answers are saved and count", "make-up")
        assert not page.locator("svg").count()
        told("absent", "Test 1 has closed", "make-up")

        course.open("2026-09-14")
        for student in ("strong", "weak", "cut", "made up", "resumes"):
            sit(course, student, "BBBBB" if student == "made up" else "ABABA")
        clock = iter(range(10**6, 10**7))
        sit(course, "rushes", "BBBBB")
        course.close()
        told("rushes", "Test 2 went too fast to count", "Your level after test 1")

        clock = iter(range(10**7, 10**8, 40))
        course.make_up(1, ["made up", "resumes"])
        told(
            "resumes", "The make-up of test 1 is open", "Continue the make-up", "4 questions to go"
        )
        page.get_by_role("button").click()
        heading(page, "Make-up of test 1: 2 of 5")
        sit(course, "made up", "AAAAA")
        told(
            "made up",
            "The make-up of test 1 is finished and saved",
            "Advanced for test 1",
            "The level above is that of test 2, and it counts your make-up too",
        )
        course.close()
        course.open("2026-09-21")
        course.close()
        told("made up", "Test 3 has closed", "Advanced for test 1")


def test_a_stale_page_does_what_it_says_or_says_why_not(page, tmp_path):
    course = new_course(tmp_path, ["a"], booklet=True, tests=2, length=2)
    course.open()
    course.close()
    course.open()
    with serving(course.path) as server:
        link = links_of(course, server)["a"]

        def submit(label):
            page.get_by_role("radio", name=label).check()
            page.get_by_role("button", name="Submit answer").click()

        page.goto(link)
        assert "booklet" in page.locator("main").inner_text()
        course.make_up(1)
        page.get_by_role("button", name="Start test 2").click()
        page.get_by_role("group").wait_for()
        due = course.next_item("a")
        assert due.test == 2
        heading(page, f"Booklet question {due.item[1:]}")
        assert "1 of 2" not in page.locator("main").inner_text()
        look(page, tmp_path / "booklet")

        course.answer("a", due, "A")
        submit("B")
        heading(page, "You had already answered that question")
        look(page, tmp_path / "second tab")
        page.get_by_role("button", name="Back to your page").click()
        page.get_by_role("group").wait_for()
        page.go_back()
        heading(page, "You had already answered that question")
        page.get_by_role("button", name="Back to your page").click()
        submit("C")
        heading(page, "Test 2 is finished and saved")
        look(page, tmp_path / "make-up waits")
        page.get_by_role("button", name="Start the make-up of test 1").click()
        page.get_by_role("group").wait_for()
        course.close()
        submit("A")
        heading(page, "That answer was not saved")
        page.get_by_role("button", name="Back to your page").click()
        page.get_by_text("This course has no more tests.").wait_for()
        assert "next test" not in page.locator("main").inner_text()
        page.go_back()
        heading(page, "That answer was not saved")

        course.withdraw("a")
        page.goto(link)
        heading(page, "Please check your link")
        look(page, tmp_path / "wrong link")
    assert "".join(course.export().choice) == "AC"


@pytest.mark.parametrize("end", ["revoke", "withdraw"])
def test_a_student_whose_link_ends_mid_answer_is_told_what_was_saved(page, tmp_path, end):
    course = new_course(tmp_path, ["a"], booklet=True)
    course.open()
    sit(course, "a", "AB")
    with serving(course.path) as server:
        page.goto(links_of(course, server)["a"])
        getattr(course, end)("a")
        page.get_by_role("radio", name="C").check()
        page.get_by_role("button", name="Submit answer").click()
        heading(page, "That answer was not saved")
        assert "The 2 answers that you gave before then in test 1 are saved" in page.content()
        look(page, tmp_path / "ended", [PHONE])
    assert "".join(course.export().choice) == "AB"


def test_an_answer_that_found_the_course_locked_is_sent_again_and_back_stays_true(page, tmp_path):
    course = new_course(tmp_path, ["a"], booklet=True)
    course.open()
    course.next_item("a")
    with serving(course.path) as server:
        page.goto(links_of(course, server)["a"])
        page.get_by_role("radio", name="C").check()
        with other_program(course) as file:
            file.execute("BEGIN IMMEDIATE")
            page.get_by_role("button", name="Submit answer").click()
            heading(page, "Your answer was not saved")
        look(page, tmp_path / "unsaved", [PHONE])
        page.get_by_role("button", name="Send answer C again").click()
        page.get_by_role("group").wait_for()
        page.go_back()
        heading(page, "That answer is saved")
    assert "".join(course.export().choice) == "C"


def test_a_test_that_was_taken_back_is_not_missed_and_no_make_up(page, tmp_path):
    course = new_course(tmp_path, ["keen", "other"], booklet=True)
    course.open()
    sit(course, "keen", "AB")
    course.close()
    course.undo_open()
    with serving(course.path) as server:
        links = links_of(course, server)
        page.goto(links["keen"])
        heading(page, "Test 1 was opened too early")
        assert "Your 2 answers are saved" in page.locator("main").inner_text()
        look(page, tmp_path / "early", [PHONE])
        page.goto(links["other"])
        heading(page, "No test is open for you")
        assert "Missed" not in page.content()
        course.open()
        for student, words in [("keen", "2 more to go in test 1"), ("other", "Test 1 is open")]:
            page.goto(links[student])
            text = page.locator("main").inner_text()
            assert (words in text, "make-up" in text) == (True, False)


def formula_pictures(page, folder, formulas):
    """The ink of each formula, between wide margins, as the preview draws it."""
    names = [f"Q{number}" for number in range(len(formulas))]
    texts = [rf"\(\quad {formula} \quad\)" for formula in formulas]
    questions = pd.DataFrame({"item": names, "key": "A", "text": texts, "choices": "1|2"})
    course = cc.Course.create(folder / "c.db", cc.Bank(names, 1, 0), questions, length=1, tests=1)
    course.preview(folder / "preview.html")
    page.goto((folder / "preview.html").as_uri())
    page.evaluate("document.fonts.ready.then(() => {})")
    shots = [Image.open(io.BytesIO(each.screenshot())) for each in page.locator("legend").all()]
    greys = [np.asarray(shot.convert("L"), int) for shot in shots]
    return [abs(grey - grey[0, -1]) > 70 for grey in greys]


def test_what_marks_a_formula_is_drawn_on_its_own_symbols(page, tmp_path):
    marked = ["cancel", "bcancel", "xcancel", "boxed", "overline", "widehat", "overrightarrow"]
    plain, *pictures = formula_pictures(page, tmp_path, ["ww", *(rf"\{c}{{ww}}" for c in marked)])
    for command, ink in zip(marked, pictures, strict=True):
        assert ink.sum() > plain.sum() + 8, command
    for ink in pictures[-3:]:
        rows = np.flatnonzero(ink.any(axis=1))
        gap = rows[np.flatnonzero(np.diff(rows) > 1)[-1]] + 1  # between the accent and the letters
        accent, letters = (np.flatnonzero(part.any(axis=0)) for part in (ink[:gap], ink[gap:]))
        assert abs(accent[[0, -1]] - letters[[0, -1]]).max() < np.ptp(letters) / 5


def test_a_long_formula_wraps_and_indentation_stays(page, tmp_path):
    text = "if a:\n    b\n$F=" + "+".join(["ma"] * 30) + "$"
    questions = pd.DataFrame(
        {"item": ["x"], "key": "A", "text": text, "A": "  if a:\n    b", "B": "c"}
    )
    course = cc.Course.create(tmp_path / "c.db", cc.Bank(["x"], 1, 0), questions, length=1, tests=1)
    course.preview(tmp_path / "preview.html")
    page.goto((tmp_path / "preview.html").as_uri())
    assert "\n    b" in page.locator("legend").inner_text()
    assert "\n  b" in page.locator("label").first.inner_text()
    boxes = [each.bounding_box() for each in page.locator("math").all()]
    assert max(box["x"] + box["width"] for box in boxes) <= PHONE["width"]
    look(page, tmp_path / "wrapped")


def test_a_coloured_formula_shows_in_dark_mode(page, tmp_path):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot put this browser in dark mode")
    page.emulate_media(color_scheme="dark")
    coloured = [rf"\textcolor{{{colour}}}{{ww}}" for colour in ("black", "blue", "darkgray")]
    plain, *pictures = formula_pictures(page, tmp_path, ["ww", *coloured])
    assert min(ink.sum() for ink in pictures) > plain.sum() / 2


def test_the_figure_and_the_focus_show_in_dark_mode(page, tmp_path):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot put this browser in dark mode")
    course = new_course(tmp_path, ["a", "b"], length=2)
    course.open()
    course.next_item("a")
    sit(course, "b", "AB")
    page.emulate_media(color_scheme="dark")
    page.context.new_cdp_session(page).send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    with serving(course.path) as server:
        page.goto(links_of(course, server)["b"])
        look(page, tmp_path / "result", [PHONE])
        page.goto(links_of(course, server)["a"])
        page.get_by_role("radio").first.focus()
        page.keyboard.press("ArrowDown")
        look(page, tmp_path / "question", [PHONE])
        light = np.asarray(Image.open(tmp_path / "question-390.png").convert("L")) > 200
        figure = page.get_by_role("img", name="A ramp").bounding_box()
        radio = page.locator("input:focus").bounding_box()
        top = page.evaluate("scrollY")
    assert light.mean() < 0.3
    assert 0.9 < light[int(top + figure["y"]) + 2 :][:60, 20:370].mean() < 1
    assert light[int(top + radio["y"]) - 4, int(radio["x"] + radio["width"] / 2)]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    simulated = cc.simulate("fci-standin", prior="chained", students=200, keep_log=True, seed=1)
    course = demo_course(folder / "demo.db")
    results = {
        "simulation": simulated,
        "scores": cc.score(cc.simulated_log(simulated), "fci-standin", prior="chained"),
        "class": cc.class_summary(course),
        "plan": cc.plan("fci-standin", {"length": [3, 5], "tests": [3]}, students=400, seed=1),
        "calibration": cc.load(Path(__file__).parent / "files/format1/calibration.nc"),
    }
    for name, result in results.items():
        cc.write_report(result, folder / f"{name}.html")
    return folder


@pytest.mark.parametrize("name", ["simulation", "scores", "class", "plan", "calibration"])
def test_a_report_is_short_and_legible_on_a_phone(page, reports, name, tmp_path):
    page.goto((reports / f"{name}.html").as_uri())
    look(page, tmp_path / name, [LAPTOP, PHONE])
    assert page.evaluate("document.documentElement.scrollHeight") < 8000
    tables = page.locator(".scroll:has(table)")
    assert max(tables.evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")) <= 0
    drawn = page.evaluate(
        "[...document.images].filter(each => each.offsetWidth).map(each => [each.src, each.width])"
    )
    assert drawn
    for address, width in drawn:
        svg = base64.b64decode(address.split(",")[1]).decode()
        scale = width / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        assert scale * min(map(float, re.findall(r"font[^\"]*?([\d.]+)px", svg))) >= 10


def test_a_long_list_is_folded_on_a_screen_and_whole_in_print(page, reports):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot put this browser in print mode")
    page.goto((reports / "scores.html").as_uri())
    shown = page.locator(".paths figure:visible")
    assert shown.count() == 12
    page.emulate_media(media="print")
    assert shown.count() == 200
    page.emulate_media(media="screen")
    page.get_by_text("The other 188 students").click()
    assert shown.count() == 200
