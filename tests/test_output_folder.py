"""A folder holds one run's results, and nothing of the user's is lost."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from plain import AWKWARD
from unprivileged import unprivileged

import chaincat_bayes as cc
from chaincat_bayes.cli.output_folder import output_to

SIMULATE = ["simulate", "fci-standin", "--prior", "chained", "--students", 20]
SCORE = ["score", AWKWARD / "log_week_labels.csv", "--bank", "fci-standin"]


def names(folder):
    return {path.name for path in folder.glob("[!.]*")}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_rerun_removes_its_own_stale_files_and_no_others(run, tmp_path):
    run(*SIMULATE, "--keep-log", "--class-size", 10, "-o", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "gains.csv").write_text("edited")
    (tmp_path / "summary.csv").write_text("edited too")
    status, printed = run(*SIMULATE, "--no-report", "-o", tmp_path)
    assert status == 0
    assert names(tmp_path) == {
        "simulation.nc",
        "summary.csv",
        "notes.txt",
        "gains.csv",
        "earlier-1",
    }
    assert (tmp_path / "earlier-1/summary.csv").read_text() == "edited too"
    assert names(tmp_path / "earlier-1") == {"summary.csv"}
    assert "earlier-1: summary.csv" in printed


def test_a_failed_rerun_sets_the_good_results_aside(run, tmp_path):
    calibrate = ["calibrate", AWKWARD / "clean.csv", "--seed", 1, "-o", tmp_path]
    run(*calibrate)
    good = names(tmp_path)
    assert run(*calibrate, "--draws", 10)[0] == 3
    assert names(tmp_path) == {"unconverged.nc", "earlier-1"}
    assert names(tmp_path / "earlier-1") == good


@pytest.mark.parametrize("has_manifest", [True, False])
def test_another_commands_results_make_way(run, tmp_path, has_manifest):
    run(*SIMULATE, "-o", tmp_path)
    before = names(tmp_path)
    if not has_manifest:
        (tmp_path / ".chaincat.json").unlink()
    run(*SCORE, "--no-report", "-o", tmp_path)
    assert names(tmp_path) == {"scores.csv", "scores.nc", "earlier-1"}
    assert names(tmp_path / "earlier-1") == before


def test_results_that_a_run_reads_stay_without_their_report(run, tmp_path):
    run(*SIMULATE, "--keep-log", "-o", tmp_path)
    before = names(tmp_path)
    run("score", tmp_path / "log.csv", "--bank", "fci-standin", "--no-report", "-o", tmp_path)
    assert names(tmp_path) == before - {"report.html"} | {"scores.csv", "scores.nc", "earlier-1"}


@pytest.mark.parametrize("locked", ["report.html", "simulation.nc", "summary.csv"])
def test_a_file_that_cannot_be_replaced_leaves_the_folder_whole(run, tmp_path, monkeypatch, locked):
    run(*SIMULATE, "-o", tmp_path)
    before, replace = contents(tmp_path), os.replace

    def as_on_windows(source, target):
        if tmp_path / locked in (Path(source), Path(target)):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    status, printed = run(*SIMULATE, "--no-report", "--keep-log", "-o", tmp_path)
    assert (status, f"Cannot replace {locked}" in printed) == (2, True)
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="limits a file's size as POSIX does")
@pytest.mark.parametrize("room", [0, 8000, 30_000])
def test_a_disk_that_fills_up_ends_with_one_message(run, tmp_path, room):
    import resource

    run(*SIMULATE, "-o", tmp_path)
    before = contents(tmp_path)
    ended = subprocess.run(
        [sys.executable, "-m", "chaincat_bayes", *map(str, SIMULATE), "-o", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 2
    assert ended.stderr.startswith(f"Error: Cannot write to {tmp_path}")
    assert ended.stderr.count("\n") == 1
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as POSIX does")
def test_ctrl_c_in_the_middle_of_a_save_leaves_no_file_and_a_sound_process(tmp_path):
    script = """
import itertools, os, signal
import chaincat_bayes as cc
from chaincat_bayes.data.hdf5_file import _Unfailing

write, writes = _Unfailing.write, itertools.count()
def interrupted(file, content):
    if next(writes) == 30:
        os.kill(os.getpid(), signal.SIGINT)
    return write(file, content)

signal.signal(signal.SIGINT, signal.default_int_handler)
_Unfailing.write = interrupted
result = cc.simulate("fci-standin", prior="chained", students=20)
try:
    cc.save(result, "stopped.nc")
except KeyboardInterrupt:
    cc.save(result, "whole.nc")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path) == ["whole.nc"]


def test_a_read_only_install_with_no_home_works(tmp_path):
    frozen = tmp_path / "frozen"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cc.__file__).parent, frozen / "chaincat_bayes", ignore=ignore)
    for path in [frozen, *frozen.rglob("*")]:
        path.chmod(0o555)
    script = (
        "import chaincat_bayes as cc; cc.build_item_model;"
        "print(cc.__file__, cc.Stepper('fci-standin', prior='chained').next_item())"
    )
    only = {"HOME": str(frozen), "PATH": os.environ["PATH"]}
    ended = unprivileged(["-c", script], cwd=frozen, env=only)
    assert ended.stdout.split() == [str(frozen / "chaincat_bayes/__init__.py"), "Q13"], ended.stderr


def command(*words, **options):
    return subprocess.Popen([sys.executable, "-m", "chaincat_bayes", *map(str, words)], **options)


@pytest.mark.parametrize("buffering", ["", "1"])
def test_a_reader_that_stops_reading_costs_no_results(tmp_path, buffering):
    environment = os.environ | {"PYTHONUNBUFFERED": buffering}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with command(*SCORE, "--no-report", "-o", tmp_path, env=environment, **streams) as piped:
        piped.stdout.close()
    assert (piped.returncode, names(tmp_path)) == (0, {"scores.csv", "scores.nc"})


def test_two_runs_that_end_together_do_not_mix_their_files(tmp_path, monkeypatch):
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (time.sleep(0.02), replace(*paths)))
    together = threading.Barrier(2)

    def write(name):
        with output_to(tmp_path / "out") as output:
            for file in ("a.csv", "b.csv", f"{name}.nc"):
                (output.scratch / file).write_text(name)
            together.wait()
            output.publish(name)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, ["one", "two"]))
    for folder in (tmp_path / "out", tmp_path / "out/earlier-1"):
        files = [path for path in folder.glob("[!.]*") if path.is_file()]
        assert (len(files), len({path.read_text() for path in files})) == (3, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals as POSIX does")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM", "SIGHUP"])
def test_a_killed_run_leaves_no_hidden_folder_for_long_and_a_live_one_keeps_its_own(
    run, tmp_path, how
):
    def hidden():
        return [path for path in tmp_path.rglob(".chaincat-*") if path.is_dir()]

    slow = ["simulate", "fci-standin", "--students", 10**6, "-o", tmp_path / "out"]
    with command(*slow, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as running:
        while not hidden():
            assert running.poll() is None
            time.sleep(0.05)
        assert run(*SCORE, "--no-report", "-o", tmp_path / "out")[0] == 0
        assert (running.poll(), len(hidden())) == (None, 1)
        running.send_signal(getattr(signal, how))
    assert len(hidden()) == (how == "SIGKILL")
    run(*SCORE, "--no-report", "-o", tmp_path / "out")
    assert not hidden()
