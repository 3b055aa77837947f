"""The students' page under load, and killed under load. All traffic stays on loopback."""

import asyncio
import os
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import keep
from analyses.live.client import Browser, Server, serving, sit_test
from analyses.live.proxy import answers_after_pauses, behind_caddy

HERE = Path(__file__).parent
DESIGN = {"balance": True, "max_exposure": 3}


def new_course(path: Path, students: int, **design: object) -> tuple[cc.Course, dict[str, str]]:
    """A course on the synthetic bank whose key is all A; and each student's id by their link's path."""
    questions = pd.DataFrame({"item": cc.read_bank("fci-standin").items, "key": "A"})
    with warnings.catch_warnings(action="ignore"):
        course = cc.Course.create(path, "fci-standin", questions, seed=1, **design)
    course.enrol(range(1, students + 1))
    links = course.links("http://localhost")
    return course, dict(
        zip(links.link.str.removeprefix("http://localhost"), links.student, strict=True)
    )


async def everyone(
    server: Server, paths: list[str], acknowledged: list[tuple], kill_after: int = 0
) -> list[float]:
    """All sit the open test at once, with no pause to think. Gives the time of each reply."""
    browsers = [await Browser.connect(server.port) for _ in paths]
    sittings = [
        sit_test(browser, path, lambda *_: random.choice("AB"), acknowledged)
        for browser, path in zip(browsers, paths, strict=True)
    ]
    class_, enough = (
        asyncio.gather(*sittings, return_exceptions=bool(kill_after)),
        len(acknowledged) + kill_after,
    )
    if kill_after:
        while len(acknowledged) < enough and not class_.done():
            await asyncio.sleep(0)
        await asyncio.sleep(random.uniform(0, 0.004))
        assert not class_.done(), "the kill must come under load"
        server.process.kill()
    await asyncio.wait_for(class_, 120)
    for browser in browsers:
        browser.writer.close()
    return [seconds for browser in browsers for seconds in browser.seconds]


async def empty_pages(server: Server, students: int, requests: int) -> list[float]:
    async def visit(browser: Browser) -> list[float]:
        for _ in range(requests):
            await browser.send("/")
        browser.writer.close()
        return browser.seconds

    browsers = [await Browser.connect(server.port) for _ in range(students)]
    return [seconds for each in await asyncio.gather(*map(visit, browsers)) for seconds in each]


def audit(course: cc.Course, ids: dict[str, str], acknowledged: list[tuple]) -> dict[str, int]:
    rows = course.export()[["student", "test", "position", "choice"]]
    sent = {(ids[path], *rest) for path, *rest in acknowledged}
    return {
        "acknowledged": len(sent),
        "stored": len(rows),
        "lost": len(sent - set(rows.itertuples(index=False, name=None))),
        "doubled": int(rows.duplicated(["student", "test", "position"]).sum()),
        "unfinished": int(course.status()[["unfinished", "not_started"]].sum(axis=None)),
    }


def load(students: int = 300) -> None:
    rows, acknowledged = [], []
    with tempfile.TemporaryDirectory(dir=".") as folder:  # on a real disk
        course, ids = new_course(Path(folder, "course.db"), students, **DESIGN)
        with course, serving(course.path) as server:
            for _ in range(9):
                test = course.open()
                replies = asyncio.run(everyone(server, list(ids), acknowledged))
                empty = asyncio.run(empty_pages(server, students, len(replies) // students))
                course.close()
                ours, bare = (1000 * np.quantile(times, 0.99) for times in (replies, empty))
                rows.append(
                    {
                        "test": test,
                        "requests": len(replies),
                        "p99_ms": ours,
                        "empty_p99_ms": bare,
                        "ratio": ours / bare,
                    }
                    | audit(course, ids, acknowledged)
                )
    keep(pd.DataFrame(rows), HERE / "load.csv")


def survive_kills(folder: Path, kills: int, students: int, seed: int = 1) -> dict[str, int]:
    random.seed(seed)
    course, ids = new_course(folder / "course.db", students, length=15, tests=1)
    acknowledged: list[tuple] = []
    with course:
        course.open()
        for kill in range(kills + 1):
            most = students * 15 // (2 * kills)  # so that work is left for every restart
            with serving(course.path) as server:
                asyncio.run(
                    everyone(
                        server, list(ids), acknowledged, random.randint(1, most) * (kill < kills)
                    )
                )
        return {"kills": kills} | audit(course, ids, acknowledged)


def kills() -> None:
    courses = []
    for seed in range(5):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            courses.append(survive_kills(Path(folder), kills=10, students=300, seed=seed))
    keep(pd.DataFrame(courses).sum().to_frame().T, HERE / "kills.csv")


def through_caddy(folder: Path, program: str, students: int, answers: int) -> dict[str, int]:
    """Each answer comes within 4 ms of five seconds after the last, when uvicorn would hang up."""
    course, ids = new_course(folder / "course.db", students, length=answers, tests=1)
    course.open()
    pauses = np.random.default_rng(1).uniform(4.996, 5.001, (students, answers))
    with (
        serving(course.path) as server,
        behind_caddy(program, folder, server.port, students) as ports,
    ):
        stored = asyncio.run(answers_after_pauses(ports, list(ids), pauses))
    return {"sent": len(stored), "refused": stored.count(False), "stored": len(course.export())}


def proxy() -> None:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        found = through_caddy(Path(folder).resolve(), os.environ["CHAINCAT_CADDY"], 40, answers=6)
    keep(pd.DataFrame([found]), HERE / "proxy.csv")


def full_hall(folder: Path, students: int, soft_limit: int, hard_limit: int) -> dict[str, float]:
    """All sit a test at once, on a server that starts with these limits on its open files."""
    import resource

    course, ids = new_course(folder / "course.db", students, **DESIGN)
    course.open()
    acknowledged: list[tuple] = []
    limits = (resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    with serving(course.path, preexec_fn=lambda: resource.setrlimit(*limits)) as server:
        began = time.perf_counter()
        replies = asyncio.run(everyone(server, list(ids), acknowledged))
        seconds = time.perf_counter() - began
    tracebacks = (folder / "server.log").read_text().count("Traceback")
    found = {"seconds": seconds, "longest_wait": max(replies), "tracebacks": tracebacks}
    return found | audit(course, ids, acknowledged)


def hall() -> None:
    rows = []
    for limits in [(4096, 4096), (256, 4096), (256, 256)]:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            named = dict(zip(("soft_limit", "hard_limit"), limits, strict=True))
            rows.append(named | full_hall(Path(folder), 600, **named))
    keep(pd.DataFrame(rows), HERE / "hall.csv")


if __name__ == "__main__":
    studies = {"load": load, "kills": kills, "proxy": proxy, "hall": hall}
    for name in sys.argv[1:] or studies:
        studies[name]()
