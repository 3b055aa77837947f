"""No acknowledged answer is lost, whatever else happens to the course's file."""

import asyncio
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from served import ANSWER, answers_in, other_program, paths_of, send
from unprivileged import unprivileged

import chaincat_bayes as cc
from analyses.live.client import serving
from analyses.live.run import everyone, new_course
from chaincat_bayes.store import migrations
from chaincat_bayes.store.course_file import CourseFile

HERE = Path(__file__).parent
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def course(tmp_path):
    course, _ = new_course(tmp_path / "course.db", 40, prior="chained", length=30, tests=1)
    course.open()
    return course


def test_processes_and_a_server_interleave_and_are_killed(course):
    chance, paths, acknowledged, through_page = random.Random(1), paths_of(course), set(), []
    students = list(paths)
    for round_ in range(3):
        commands = [
            [sys.executable, HERE / "course_worker.py", course.path, f"{round_}-{k}", *own]
            for k, own in enumerate([students[:10], students[10:20]])
        ]
        workers = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for words in commands]
        try:
            with serving(course.path) as server:
                printed = [worker.stdout.readline() for worker in workers]  # so all are under way
                page = [paths[student] for student in students[20:]]
                asyncio.run(everyone(server, page, through_page, chance.randint(60, 150)))
            for worker in workers:
                printed += [worker.stdout.readline() for _ in range(chance.randint(5, 25))]
                assert worker.poll() is None
                worker.kill()
                printed += worker.communicate()[0].splitlines()
        finally:
            for worker in workers:
                worker.kill()
        acknowledged |= {tuple(json.loads(line)) for line in printed}
    owner = {path: student for student, path in paths.items()}
    acknowledged |= {(owner[path], *rest) for path, *rest in through_page}
    assert len(acknowledged) > 200
    assert acknowledged <= answers_in(course.path)
    with other_program(course) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@on_linux
def test_no_reader_or_writer_drops_the_locks_on_a_course(course, tmp_path):
    def locks():
        # A lock shows only to another process.
        script = (
            "import fcntl, sys\n"
            "for name in sys.argv[1:]:\n"
            "    try: fcntl.lockf(open(name, 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
            "    except OSError: print(name)"
        )
        names = [course.path, f"{course.path}-shm"]
        return subprocess.check_output([sys.executable, "-c", script, *names], text=True).split()

    course.answer("1", course.next_item("1"), "A")
    disguises = [tmp_path / name for name in ("a.csv", "a.xlsx", "a.nc", "a.png")]
    for path in disguises:
        path.symlink_to(course.path)
    questions = pd.DataFrame({"item": course.bank.items, "key": "A"})
    with other_program(course) as file:
        file.execute("SELECT * FROM answers").fetchall()
        assert len(locks()) == 2
        for path in [course.path, f"{course.path}-shm", *disguises]:
            for read in [
                cc.read_responses,
                cc.read_bank,
                cc.load,
                cc.make_design,
                course.rekey,
                course.reword,
                lambda path: course.enrol(path),
                lambda path: course.reword(questions.assign(image=str(path))),
                lambda path: cc.save(xr.Dataset(), path),
                lambda path: cc.simulate("fci-standin", scenario=path),
            ]:
                with pytest.raises(cc.InputError, match="is a course file"):
                    read(path)
        assert cc.class_summary(cc.Course(course.path)).sat.sum() == cc.score(course).sat.sum() == 1
        assert len(locks()) == 2


def test_a_plain_copy_and_a_backup_hold_every_answer(course, run, tmp_path):
    path = paths_of(course)["1"]
    with serving(course.path) as server:
        send(server, path, "start=1")
        for position in (1, 2, 3):
            assert send(server, path, ANSWER.format(position))[0] == 303
            copy = shutil.copy(course.path, tmp_path / f"copy{position}")
            assert len(answers_in(copy)) == position

        with other_program(course) as reader:  # an old snapshot holds the checkpoint back
            reader.execute("BEGIN").execute("SELECT * FROM answers").fetchall()
            assert send(server, path, ANSWER.format(4))[0] == 303
            assert run("course", "backup", course.path, tmp_path / "backup")[0] == 0
        time.sleep(1)
        shutil.copy(course.path, tmp_path / "copy4")
    assert len(answers_in(tmp_path / "copy4")) == len(answers_in(tmp_path / "backup")) == 4
    assert (tmp_path / "backup").stat().st_mode == course.path.stat().st_mode
    assert run("course", "backup", tmp_path / "copy1", course.path)[0] == 2
    assert len(answers_in(course.path)) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace an open file")
def test_a_server_whose_file_is_replaced_acknowledges_nothing_more(course, tmp_path):
    path = paths_of(course)["1"]
    with serving(course.path) as server:
        send(server, path, "start=1")
        assert send(server, path, ANSWER.format(1))[0] == 303
        os.replace(shutil.copy(course.path, tmp_path / "synced"), course.path)
        assert send(server, path, ANSWER.format(2))[0] == send(server, path)[0] == 503
    assert "Restart the server" in (tmp_path / "server.log").read_text()
    assert answers_in(course.path) == {("1", 1, 1, "B")}


def test_commits_are_flushed_through_the_drives_cache(course):
    with course.file.writing() as record:
        pragmas = [record._value(f"PRAGMA {name}") for name in ("fullfsync", "synchronous")]
    assert pragmas == [1, 2]


def test_a_server_that_starts_while_the_file_is_locked_waits_for_it(course):
    file = CourseFile(course.path)
    locker = sqlite3.connect(course.path, isolation_level=None, check_same_thread=False)
    locker.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    threading.Timer(0.3, locker.close).start()
    with file.reading() as record:
        assert record.students() == course.students


def test_while_another_program_has_the_lock_pages_show_and_answers_can_be_resent(course):
    first, second, *_ = paths_of(course).values()
    with serving(course.path) as server, ThreadPoolExecutor() as pool:
        send(server, first, "start=1")
        with other_program(course) as file:
            file.execute("BEGIN EXCLUSIVE")
            waiting = pool.submit(send, server, first, ANSWER.format(1))
            time.sleep(0.3)
            assert "Start test 1" in send(server, second)[1]
            assert not waiting.done()
            status, page = waiting.result()
        assert (status, "Your answer was not saved" in page) == (503, True)
        assert '<input type="hidden" name="choice" value="B">' in page
        assert not answers_in(course.path)
        assert send(server, first, ANSWER.format(1))[0] == 303
    assert answers_in(course.path) == {("1", 1, 1, "B")}


@on_linux
def test_an_answer_that_finds_the_disk_full_can_be_resent(course):
    import resource

    path, unlimited = paths_of(course)["1"], resource.RLIM_INFINITY
    with serving(course.path) as server:
        send(server, path, "start=1")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
        assert "Your answer was not saved" in send(server, path, ANSWER.format(1))[1]
        assert 'name="position" value="1"' in send(server, path)[1]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert send(server, path, ANSWER.format(1))[0] == 303
    assert answers_in(course.path) == {("1", 1, 1, "B")}


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_course_is_read_and_not_changed(course, tmp_path, what):
    (course.path if what == "file" else tmp_path).chmod(0o500)
    status, close = (
        unprivileged(["-m", "chaincat_bayes", "course", command, course.path])
        for command in ("status", "close")
    )
    assert (status.returncode, "40 students" in status.stdout) == (0, True)
    assert (close.returncode, close.stderr.count("\n"), "read-only" in close.stderr) == (2, 1, True)
    assert os.listdir(tmp_path) == ["course.db"]


def test_one_course_serves_many_threads(course):
    def sit(student):
        for _ in range(5):
            course.answer(student, course.next_item(student), "A")
            course.status()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sit, course.students))
    assert len(answers_in(course.path)) == 200


@pytest.fixture
def format_1(tmp_path):
    return Path(shutil.copy(HERE / "files/format1/course.db", tmp_path))


def dump(path):
    with closing(sqlite3.connect(path)) as file:
        return file.execute("PRAGMA user_version").fetchone()[0], list(file.iterdump())


def add_a_column(connection):
    connection.execute("ALTER TABLE students ADD COLUMN nickname TEXT")
    connection.execute("UPDATE students SET nickname = 'n' || id")


def test_a_migration_follows_a_backup_and_keeps_every_answer(format_1, monkeypatch, tmp_path):
    before, latest = dump(format_1), migrations.format_version()
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, add_a_column])
    with ThreadPoolExecutor(4) as pool:  # it must happen once, however many open the file
        course, *_ = pool.map(cc.Course, [format_1] * 4)
    stored = pd.read_csv(HERE / "files/format1/log.csv", dtype={"student": str})
    assert course.export().values.tolist() == stored.values.tolist()
    version, rows = dump(format_1)
    assert (version, "'n007'" in "".join(rows)) == (latest + 1, True)
    (backup,) = tmp_path.glob("course.db.*")
    assert (backup.name, dump(backup)) == ("course.db.format1.backup", before)
    assert dump(new_course(tmp_path / "new.db", 1)[0].path)[0] == latest + 1


def test_a_migration_that_fails_changes_nothing(format_1, monkeypatch):
    before = dump(format_1)
    steps = [*migrations.MIGRATIONS, add_a_column, add_a_column]
    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    with pytest.raises(cc.InputError, match="duplicate column"):
        cc.Course(format_1)
    assert dump(format_1) == before


def test_a_read_only_file_of_an_older_format_is_migrated_in_memory(format_1, monkeypatch):
    before = dump(format_1)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, add_a_column])
    monkeypatch.setattr(CourseFile, "writable", False)
    with cc.Course(format_1).file.reading() as record:
        assert "n007" in record._column("SELECT nickname FROM students")
    assert dump(format_1) == before
