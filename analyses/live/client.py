"""A course server on loopback, and students who reach it as browsers would."""

import asyncio
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int


@contextmanager
def serving(course: Path, **options: object) -> Iterator[Server]:
    """`chaincat course serve` on a free port. What it prints goes to server.log, beside the course.

    The options are those of `subprocess.Popen`.
    """
    command = [
        sys.executable,
        "-m",
        "chaincat_bayes",
        "course",
        "serve",
        str(course),
        "--port",
        "0",
    ]
    with (
        course.with_name("server.log").open("a") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, **options
        ) as process,
    ):
        try:
            first = process.stdout.readline()
            yield Server(process, int(re.search(r"127\.0\.0\.1:(\d+)", first)[1]))
        finally:
            process.terminate()
            log.write(process.stdout.read())


class Browser:
    """A kept-alive connection. It is bare, so that a load is spent on the server and not here."""

    def __init__(self, port: int) -> None:
        self._port = port
        self.seconds: list[float] = []
        self.location = ""  # of the last redirect

    @classmethod
    async def connect(cls, port: int) -> "Browser":
        browser = cls(port)
        await browser._open()
        return browser

    async def _open(self) -> None:
        self._reader, self.writer = await asyncio.open_connection("127.0.0.1", self._port)

    async def send(self, path: str, form: str = "") -> tuple[int, str]:
        began = asyncio.get_running_loop().time()
        if self.writer.is_closing():
            await self._open()
        head = f"{'POST' if form else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
        self.writer.write(f"{head}Content-Length: {len(form)}\r\n\r\n{form}".encode())
        reply = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower()
        body = await self._reader.readexactly(int(re.search(r"content-length: (\d+)", reply)[1]))
        if "connection: close" in reply:
            self.writer.close()
        self.location = "".join(re.findall(r"location: (\S+)", reply))
        self.seconds.append(asyncio.get_running_loop().time() - began)
        return int(reply[9:12]), body.decode()

    async def submit(self, path: str, form: str) -> bool:
        """Whether it was stored. If not, the redirect has a query, which leads to the reason."""
        status, _ = await self.send(path, form)
        return status == 303 and "?" not in self.location


async def sit_test(browser: Browser, path: str, choose: object, acknowledged: list[tuple]) -> str:
    """Answer what is due with `choose(test, position, question)`, and give the page that follows."""
    while True:
        status, page = await browser.send(path)
        assert status == 200, status
        if start := re.search(r'name="start" value="(\d+)"', page):
            assert await browser.submit(path, f"start={start[1]}")
        elif place := re.findall(r'name="(?:test|position)" value="(\d+)"', page):
            test, position = map(int, place)
            choice = choose(test, position, re.search("<legend>(.*)</legend>", page)[1])
            assert await browser.submit(path, f"test={test}&position={position}&choice={choice}")
            acknowledged.append((path, test, position, choice))
        else:
            return page
