"""The students' page, through a real server on loopback."""

import asyncio
import http.client
import os
import shutil
import socket
import sys
import time
from urllib.parse import urlsplit

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw
from served import other_program

import chaincat_bayes as cc
from analyses.live.client import Browser, serving, sit_test
from analyses.live.run import (
    DESIGN,
    audit,
    everyone,
    full_hall,
    new_course,
    survive_kills,
    through_caddy,
)
from chaincat_bayes.course.feedback import THRESHOLDS, levels_in_words, likely_levels

TEXT = "<script>alert(1)</script> & {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A course of three questions whose first, the only one with an image, is keyed C."""
    folder = tmp_path_factory.mktemp("site")
    ImageDraw.Draw(picture := Image.new("RGB", (900, 300), "white")).ellipse(
        (350, 50, 550, 250), "teal"
    )
    picture.save(folder / "ball.png")
    questions = {
        "item": list("xyz"),
        "key": list("CAB"),
        "text": [TEXT, "", "Last"],
        "choices": ["<b>|b|c", "", ""],
    }
    pd.DataFrame(questions | {"image": ["ball.png", "", ""]}).to_csv(
        folder / "questions.csv", index=False
    )
    bank = cc.Bank(list("xyz"), [2, 1.5, 1], 0)
    course = cc.Course.create(folder / "course.db", bank, folder / "questions.csv", length=3)
    course.enrol(list("abcdef"))
    course.open()
    with serving(course.path) as server:

        def send(path, body=None, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=5)
            connection.request("GET" if body is None else "POST", path, body, headers)
            reply = connection.getresponse()
            if query := reply.headers.get("Location", "").partition("?")[2]:  # it was not stored
                return send(f"{path}?{query}")
            return reply.status, reply.read().decode("latin-1"), reply.headers

        links = course.links(f"http://127.0.0.1:{server.port}").set_index("student").link
        yield course, send, links.map(lambda link: urlsplit(link).path), links
    assert (folder / "server.log").read_text() == ""  # so no link is in it


def test_a_link_opens_only_its_students_due_item_and_text_stays_text(site):
    course, send, paths, _ = site
    assert "Start test 1" in send(paths["a"])[1]
    assert send(paths["a"] + "/image")[0] == 404
    assert "Start test 1" in send(paths["a"])[1]  # looking starts nothing
    send(paths["a"], "start=1")
    status, page, headers = send(paths["a"])
    assert (status, headers["Referrer-Policy"], headers["Cache-Control"]) == (
        200,
        "no-referrer",
        "no-store",
    )
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; {{ 7 * 7 }}" in page
    assert "<script" not in page
    assert send(paths["a"])[1] == page
    assert send(paths["a"] + "/image")[2]["Content-Type"] == "image/png"
    assert send(paths["a"], "test=1&position=2&choice=A")[0] == 409
    replies = [send(paths["a"], f"test=1&position=1&choice={choice}") for choice in "AAB"]
    assert [status for status, _, _ in replies] == [303, 303, 409]
    assert "Your first answer, A, is saved and stands" in replies[2][1]
    assert course.export().query("student == 'a'").choice.tolist() == ["A"]
    assert "<h1>Booklet question y</h1>" in send(paths["a"])[1]
    assert send(paths["a"] + "/image")[0] == 404


def test_a_right_and_a_wrong_answer_get_the_same_replies(site):
    _, send, paths, _ = site
    pages = []
    for student, choice in [("b", "C"), ("c", "A")]:
        send(paths[student], "start=1")
        status, body, _ = send(paths[student], f"test=1&position=1&choice={choice}")
        pages.append((status, body, send(paths[student])[1]))
    assert pages[0] == pages[1]


def test_a_revoked_or_made_up_link_opens_nothing(site):
    course, send, paths, _ = site
    course.revoke("d")
    for path in (paths["d"], paths["a"][:-1], paths["a"].swapcase(), "/s/%00", "/s/"):
        assert send(path)[0] == send(path, "test=1&position=1&choice=A")[0] == 404
        send(path, "start=1")
    assert course.sittings().set_index("student").state["d"] == "not started"
    assert send(urlsplit(course.links("http://x").link[3]).path)[0] == 200


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("test=1&position=1&choice=Z", 400),
        ("test=1&position=1&choice=A&choice=B", 400),
        ("test=1&position=1", 400),
        ("start=one", 400),
        ("test=1&position=99999999999999999999&choice=A", 400),
        (b"\xff\xfe", 400),
        ("x" * 300, 413),
        (iter([b"x" * 300]), 413),
    ],
)
def test_malformed_and_oversized_requests_are_refused(site, body, status):
    course, send, paths, _ = site
    send(paths["e"], "start=1")
    assert send(paths["e"], body)[0] == status
    assert send(paths["e"], "", **{"Content-Length": str(10**10)})[0] == 413
    assert "e" not in set(course.export().student)


def test_nine_weeks_through_http_are_the_librarys(tmp_path, standin):
    simulated = cc.simulate(standin, students=8, seed=1, keep_log=True, **DESIGN)
    log = cc.simulated_log(simulated)
    rows, (course, ids) = (
        log.set_index(["student", "test", "position"]),
        new_course(tmp_path / "course.db", 8, **DESIGN),
    )

    async def student(port, path):
        def choose(test, position, question):
            row = rows.loc[ids[path], test, position]
            assert question.startswith(f"Find question {row['item'][1:]} in your booklet")
            return "BA"[row.response]

        return await sit_test(await Browser.connect(port), path, choose, [])

    async def week(port):
        return await asyncio.gather(*(student(port, path) for path in ids))

    with serving(course.path) as server:
        for test in range(9):
            course.open(pd.Timestamp("2026-09-07") + pd.Timedelta(weeks=test))
            pages = asyncio.run(week(server.port))
            course.close()
    assert len(course.export()) == len(log) == 8 * 45
    assert_allclose(cc.score(course).theta, simulated.theta[0], atol=1e-6)
    stepper = cc.Stepper(standin, log=log[log.test < 9], student="3", seed=1, **DESIGN)
    for right in rows.loc["3", 9].response:
        stepper.next_item()
        stepper.answer(right)
    assert_allclose(course.feedback("3")[-1].estimate, stepper.estimate(), atol=1e-6)
    levels = likely_levels(*stepper.estimate()[:2], THRESHOLDS)
    assert f'<th scope="row">9</th><td>{levels_in_words(levels)}</td>' in pages[2]
    assert "This course has no more tests" in pages[2]


def test_three_hundred_students_at_once(tmp_path):
    (course, ids), acknowledged = new_course(tmp_path / "course.db", 300, **DESIGN), []
    course.open()
    with serving(course.path) as server:
        asyncio.run(everyone(server, list(ids), acknowledged))
    assert list(audit(course, ids, acknowledged).values()) == [1500, 1500, 0, 0, 0]


def test_a_killed_server_loses_nothing(tmp_path):
    found = survive_kills(tmp_path, kills=3, students=30)
    assert (found["stored"], found["lost"], found["doubled"], found["unfinished"]) == (450, 0, 0, 0)


def test_no_new_link_ends_in_what_mail_cuts_off_and_an_old_one_works_cut_or_whole(site, tmp_path):
    many, _ = new_course(tmp_path / "course.db", 400)
    assert many.links("http://x").link.str[-1].str.isalnum().all()
    course, send, _, _ = site
    stem = "/s/" + "x-" * 14 + "yz"
    with other_program(course) as file:
        file.execute("UPDATE links SET token = ? WHERE student = 5", [stem[3:] + "_-"])
    assert [send(stem + end)[0] for end in ("_-", "_", "", "a")] == [200, 200, 200, 404]
    assert send(stem[:-1])[0] == send("/s/-")[0] == 404
    send(stem, "start=1")
    assert send(stem, "test=1&position=1&choice=A")[0] == 303
    assert "f" in set(course.export().student)


def test_the_server_leaves_it_to_a_proxy_to_hang_up(site):
    with socket.create_connection(("127.0.0.1", urlsplit(site[3]["a"]).port)) as connection:
        for pause in (6, 0):
            connection.sendall(b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(10_000).startswith(b"HTTP/1.1 200")
            time.sleep(pause)


def test_answers_five_seconds_apart_pass_through_the_documented_caddy(tmp_path):
    if not (program := os.environ.get("CHAINCAT_CADDY") or shutil.which("caddy")):
        pytest.skip("needs Caddy: set CHAINCAT_CADDY to it")
    found = through_caddy(tmp_path, program, students=60, answers=2)
    assert found == {"sent": 120, "refused": 0, "stored": 120}


@pytest.mark.skipif(sys.platform == "win32", reason="limits open files as POSIX does")
@pytest.mark.parametrize("hard_limit", [128, 1024])
def test_a_hall_with_more_students_than_the_server_may_open_files(tmp_path, hard_limit):
    found = full_hall(tmp_path, 200, 128, hard_limit)
    assert (found["stored"], found["lost"], found["unfinished"]) == (1000, 0, 0)
    assert (tmp_path / "server.log").read_text() == ""
