"""Backups, restores, and copies that are put over a course by hand."""

import asyncio
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path, PureWindowsPath
from urllib.parse import urlencode

import pytest
from served import ANSWER, answers_in, other_program, paths_of, send

import chaincat_bayes as cc
from analyses.live.client import serving
from analyses.live.run import everyone, new_course
from chaincat_bayes.data.files import is_on_a_network
from chaincat_bayes.store import course_file

FILES = Path(__file__).parent / "files"
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="sends signals as POSIX does")


@pytest.fixture
def course(tmp_path):
    course, _ = new_course(tmp_path / "course.db", 40, prior="chained", length=30, tests=1)
    course.open()
    answer(course, "1", 2)
    return course


@pytest.fixture
def backup(course, tmp_path):
    course.backup(tmp_path / "backup.db")
    return tmp_path / "backup.db"


def answer(course, student, count):
    for _ in range(count):
        course.answer(student, course.next_item(student), "B")


def spoil(path, table):
    """Overwrite the first page of a table."""
    with closing(sqlite3.connect(path)) as file:
        (page,) = file.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
        ).fetchone()
    with path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)


@on_posix
@pytest.mark.parametrize("how", ["SIGHUP", "SIGKILL"])
def test_a_backup_copied_over_a_course_whose_server_died_is_just_that_backup(course, backup, how):
    path = paths_of(course)["1"]
    with serving(
        course.path, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as server:
        for position in range(3, 12):
            assert send(server, path, ANSWER.format(position))[0] == 303
            assert not list(course.path.parent.glob("course.db-*"))
        server.process.send_signal(getattr(signal, how))
        server.process.wait(20)
    shutil.copy(backup, course.path)
    assert answers_in(course.path) == answers_in(backup)


@on_posix
def test_a_terminal_that_closes_on_a_busy_server_leaves_one_whole_file(course):
    acknowledged = []
    with serving(
        course.path, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as server:
        server.process.kill = lambda: server.process.send_signal(signal.SIGHUP)
        asyncio.run(everyone(server, list(paths_of(course).values())[1:], acknowledged, 100))
        server.process.wait(20)
    assert not list(course.path.parent.glob("course.db-*"))
    assert len(answers_in(course.path)) >= len(acknowledged) + 2 > 100


@pytest.mark.parametrize("made_by", ["backup", "a plain copy"])
def test_a_server_acknowledges_nothing_into_a_file_that_was_overwritten(course, backup, made_by):
    paths = paths_of(course)
    with serving(course.path) as server:
        if made_by == "a plain copy":
            shutil.copy(course.path, backup)
            assert send(server, paths["1"], ANSWER.format(3))[0] == 303
        shutil.copy(backup, course.path)
        for position in (3, 4):
            status, page = send(server, paths["1"], ANSWER.format(position))
            assert (status, "not saved" in page, "are safe" in page) == (503, True, False)
        assert send(server, paths["2"], "start=1")[0] == send(server, paths["2"])[0] == 503
    assert course.path.read_bytes() == backup.read_bytes()


def test_a_copy_that_lands_in_the_middle_of_a_change_is_never_acknowledged(course, backup):
    """The copy comes at random moments, so some fall between a commit and its checkpoint."""
    for round_ in range(25):
        cc.Course.restore(course.path, backup)
        live = cc.Course(course.path)
        copier = threading.Timer(0.002 * round_, shutil.copy, [backup, course.path])
        copier.start()
        with suppress(cc.InputError):
            while copier.is_alive():
                live.set_thresholds([-1, 0, 1])
        copier.join()
        with pytest.raises(cc.InputError, match=r"overwritten|damaged"):
            answer(live, "2", 1)
        with suppress(cc.InputError):  # either it is the backup, or it is known to be damaged
            assert answers_in(course.path) == answers_in(backup)


def test_a_log_left_by_a_crash_and_mixed_into_a_backup_is_found_and_mended(course, backup, run):
    answer(course, "2", 9)
    course.revoke("3")
    log = Path(f"{course.path}-wal")
    with other_program(course) as holder:
        holder.execute("SELECT * FROM answers").fetchall()
        answer(course, "2", 1)
        left = log.read_bytes()
    shutil.copy(backup, course.path)
    log.write_bytes(left)
    status, said = run("course", "status", course.path)
    assert (status, "is damaged" in said, "course restore" in said) == (2, True, True)
    assert run("course", "restore", course.path, backup)[0] == 0
    assert answers_in(course.path) == answers_in(backup)
    assert paths_of(cc.Course(course.path))["3"] != paths_of(cc.Course(backup))["3"]


def test_a_restore_keeps_what_it_replaces_and_every_link_as_it_is_now(course, run, tmp_path):
    course.withdraw("5")
    course.backup(backup := tmp_path / "backup.db")
    old, stored = paths_of(course), backup.read_bytes()
    course.revoke("2")
    course.withdraw("3")
    course.rename("4", "four")
    course.reinstate("5")
    course.rename("6", "six")
    course.revoke("six")
    course.rename("7", "spare")
    course.withdraw("spare")
    course.enrol(["late"])
    now = paths_of(course)
    with serving(course.path) as server:
        assert send(server, old["1"], ANSWER.format(3))[0] == 303
        status, said = run("course", "restore", course.path, backup)
        assert (status, "2 answers, where it had 3" in said) == (0, True)
        assert "enrol them again: late." in said
        assert "rename again: 4 to four, 6 to six, 7 to spare." in said
        assert [send(server, old[student])[0] for student in "12346"] == [200, 404, 404, 200, 404]
        assert [send(server, now[student])[0] for student in ("2", "5", "six", "late")] == [
            200
        ] * 3 + [404]
        assert send(server, old["1"], "test=1&position=3&choice=C")[0] == 303
    assert ("1", 1, 3, "C") in answers_in(course.path)
    assert ("1", 1, 3, "B") in answers_in(tmp_path / "course.db.replaced-1")
    assert (backup.read_bytes(), {"3", "7"} & set(course.students)) == (stored, set())
    with other_program(course) as file, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        file.execute("DELETE FROM answers")


@pytest.mark.parametrize("fate", ["answers", "links", "emptied", "deleted"])
def test_a_lost_course_is_restored_without_a_link_that_was_ended(course, backup, fate):
    old = paths_of(course)
    course.revoke("2")
    if fate == "emptied":
        course.path.write_bytes(b"")
    elif fate == "deleted":
        course.path.unlink()
    else:
        spoil(course.path, fate)
    done = cc.Course.restore(course.path, backup)
    now = paths_of(cc.Course(course.path))
    assert answers_in(course.path) == answers_in(backup)
    assert (now["2"] != old["2"], done.kept is None) == (True, fate == "deleted")
    assert (now["1"] == old["1"]) == (fate == "answers") == (not done.new_links)
    assert course.path.stat().st_mode == backup.stat().st_mode
    cc.Course.restore(course.path, backup, keep_links=True)
    assert paths_of(cc.Course(course.path)) == old


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_backup_of_any_format_is_restored_and_stays_as_it_is(tmp_path, version):
    stored = FILES / f"format{version}/course.db"
    backup = Path(shutil.copy(stored, tmp_path / "backup.db"))
    course = cc.Course(shutil.copy(stored, tmp_path))
    before = course.export(), course.links("http://x"), course.sittings()
    course.close()
    cc.Course.restore(course.path, backup)
    after = course.export(), course.links("http://x"), course.sittings()
    assert all(old.equals(new) for old, new in zip(before, after, strict=True))
    assert backup.read_bytes() == stored.read_bytes()


def test_a_wrong_backup_changes_nothing(course, backup, run, tmp_path):
    other, _ = new_course(tmp_path / "other.db", 2, title="Another")
    spoil(backup, "answers")
    before = course.path.read_bytes()
    wrong = {other.path: "another course", backup: "damaged", course.path: "another file"}
    for file, cause in (wrong | {tmp_path / "none.db": "does not exist"}).items():
        status, said = run("course", "restore", course.path, file)
        assert (status, cause in said) == (2, True)
    assert course.path.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["backup.db", "course.db", "other.db"]


def test_a_restore_replaces_no_other_file_nor_a_damaged_course_by_anothers(
    course, backup, tmp_path
):
    other, _ = new_course(tmp_path / "other.db", 2, title="Another")
    spoil(other.path, "answers")
    (tmp_path / "roster.csv").write_text("student\n1\n")
    for file, cause in [(other.path, "another course"), (tmp_path / "roster.csv", "not a course")]:
        with pytest.raises(cc.InputError, match=cause):
            cc.Course.restore(file, backup)
    assert not list(tmp_path.glob("*replaced*"))


def test_after_a_restore_an_old_tab_cannot_answer_another_question(tmp_path):
    course, _ = new_course(tmp_path / "course.db", 1, prior="independent")
    course.open()
    course.backup(backup := tmp_path / "backup.db")

    def form(server):
        fields = re.findall(r'type="hidden" name="(\w+)" value="(\d+)"', send(server, path)[1])
        return urlencode([*fields, ("choice", "C")])

    path = paths_of(course)["1"]
    with serving(course.path) as server:
        answer(course, "1", 1)
        old_tab, seen = form(server), course.next_item("1")
        cc.Course.restore(course.path, backup)
        course.answer("1", course.next_item("1"), "A")
        assert course.next_item("1").item != seen.item
        status, page = send(server, path, old_tab)
        assert (status, "We have 1 answer" in page) == (409, True)
        with pytest.raises(cc.InputError, match="not open"):
            course.answer("1", seen, "C")
        assert send(server, path, form(server))[0] == 303


def test_an_old_link_is_not_told_that_lost_answers_are_saved(course, backup):
    path = paths_of(course)["1"]
    answer(course, "1", 3)
    course.path.unlink()
    cc.Course.restore(course.path, backup)
    with serving(course.path) as server:
        assert "The 2 answers that you gave" in send(server, path, ANSWER.format(6))[1]
        assert "are saved" not in send(server, "/s/made-up", ANSWER.format(6))[1]


def test_a_damaged_course_gets_no_backup(course, run, tmp_path):
    spoil(course.path, "answers")
    with pytest.raises(cc.InputError, match=r"course\.db is damaged"):
        course.backup(tmp_path / "copy.db")
    assert run("course", "backup", course.path, tmp_path / "copy.db")[0] == 2
    assert os.listdir(tmp_path) == ["course.db"]


@on_posix
@pytest.mark.parametrize("what", ["backup", "migration"])
def test_a_killed_backup_or_migration_leaves_nothing_under_the_final_name(tmp_path, what):
    path = Path(shutil.copy(FILES / "format1/course.db", tmp_path))
    if what == "backup":
        cc.Course(path)
    with closing(sqlite3.connect(path)) as file:  # so that the copy takes long enough to be killed
        file.executescript("CREATE TABLE ballast AS SELECT zeroblob(150000000)")
    before = set(tmp_path.iterdir())
    words = [sys.executable, "-m", "chaincat_bayes", "course", "backup", path, tmp_path / "copy.db"]
    with subprocess.Popen(words) as copying:
        while not [new for new in set(tmp_path.iterdir()) - before if "db-" not in new.name]:
            assert copying.poll() is None
        time.sleep(0.02)
        copying.kill()
    assert not [new for new in set(tmp_path.glob("[!.]*")) - before if "db-" not in new.name]
    cc.Course(path).backup(tmp_path / "copy.db")
    assert answers_in(tmp_path / "copy.db") == answers_in(path)
    assert not list(tmp_path.glob(".*"))


def test_a_course_on_a_windows_share_is_refused_with_the_cause(course, monkeypatch, tmp_path):
    assert is_on_a_network(PureWindowsPath(r"\\server\share\physics.db"))
    assert not is_on_a_network(PureWindowsPath(r"C:\courses\physics.db"))
    monkeypatch.setattr(course_file, "is_on_a_network", lambda path: True)
    for change in (course.close, lambda: new_course(tmp_path / "new.db", 1)):
        with pytest.raises(cc.InputError, match="is on a network drive"):
            change()
