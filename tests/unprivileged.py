"""Run Python so that files' permissions hold, as they do not for root."""

import os
import shutil
import subprocess
import sys

import pytest


def unprivileged(arguments, **options):
    if sys.platform == "win32":
        pytest.skip("needs POSIX permissions")
    command = [sys.executable, *map(str, arguments)]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("as root, needs util-linux's setpriv")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    return subprocess.run(command, capture_output=True, text=True, **options)
