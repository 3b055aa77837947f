import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import chaincat_bayes as cc
from chaincat_bayes.store import connections

# Each worker has one core. Spare threads of BLAS would only spin, here and in any subprocess.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
threadpool_limits(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _courses_do_not_wait_for_the_disk(request):
    """That wait is most of a made-up course's time. The tests of the file's own safety keep it."""
    connect = connections._connect

    def unsynced(*arguments):
        connection = connect(*arguments)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    with pytest.MonkeyPatch.context() as patch:
        if request.path.stem not in ("test_course_file", "test_backups", "test_page"):
            patch.setattr(connections, "_connect", unsynced)
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("CHAINCAT_DATA")
    if not folder:
        pytest.skip("needs real answers: set CHAINCAT_DATA to their folder (docs/data.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def standin():
    return cc.read_bank("fci-standin")


@pytest.fixture
def run(capsys):
    """Run the command in this process, and give its status and everything that it printed."""
    from chaincat_bayes.cli.main import main

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def random():
    return np.random.default_rng(20261231)
