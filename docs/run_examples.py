"""Run the `python` and `sh` blocks of these pages, each page in an empty folder of its own.

With --images, the plots that they draw replace those in docs/images.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import chaincat_bayes as cc

DOCS = Path(__file__).resolve().parent


def run_page(page: Path) -> None:
    names: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for language, code in re.findall(
            r"^```(python|sh)\n(.*?)^```", page.read_text(), re.S | re.M
        ):
            if language == "python":
                exec(compile(code, page, "exec"), names)
            else:
                subprocess.run(["bash", "-euc", code], check=True)
        for image in Path().glob("*.png") if "--images" in sys.argv else []:
            shutil.copy(image, DOCS / "images")


if __name__ == "__main__":
    os.environ["MPLBACKEND"] = "agg"
    if unlisted := [
        name for name in cc.__all__ if f"`{name}`" not in (DOCS / "api.md").read_text()
    ]:
        sys.exit(f"api.md lacks {unlisted}")
    for page in sorted(DOCS.glob("*.md")):
        run_page(page)
