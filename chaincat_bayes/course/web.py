"""The students' page. It needs the `web` extra.

Handlers run one at a time on the event loop. Each is a fraction of a millisecond of work, and with
no threads there is nothing to race. None waits inside SQLite, which would hold up all the others.
"""

import asyncio
import logging
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ..data.course_file import CourseFile
from ..data.course_record import Record
from ..data.errors import BusyError, InputError, StorageError
from .course import Course
from .pages import Pages, font_file, message_page

MAX_BODY = 256  # bytes; an answer takes about 30
_BODY_SECONDS = 10
_LOCK_SECONDS = 3  # how long an answer waits for another program's write lock
_RETRY_SECONDS = 0.02
_CHECKPOINT_SECONDS = 0.25
_NUMBER = re.compile("[0-9]{1,5}")
_FONT_FILES = {"math.css": "text/css", "math.woff2": "font/woff2"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_REFUSALS = {
    400: ("Nothing was recorded", "That was not an answer that this page could have sent."),
    404: (
        "Please check your link",
        "There is nothing at this address. Make sure that you have the whole link, with nothing "
        "added at its end: copy it again from the message that it came in. If it still does not work, "
        "ask your instructor for a new one.",
    ),
}


def _reply(page: str, status: int = 200) -> Response:
    return HTMLResponse(page, status, _HEADERS)


async def _form(request: Request) -> dict[str, str]:
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise HTTPException(413)
    body = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_BODY:
                    raise HTTPException(413)
        fields = parse_qsl(body.decode("ascii"), strict_parsing=True)
    except (ValueError, TimeoutError, ClientDisconnect):
        raise HTTPException(400) from None
    form = dict(fields)
    has_fields = form.keys() in ({"start"}, {"test", "position", "choice"})
    numbers = [value for name, value in fields if name != "choice"]
    if len(form) < len(fields) or not has_fields or not all(map(_NUMBER.fullmatch, numbers)):
        raise HTTPException(400)
    return form


def _student(record: Record, request: Request) -> int:
    student = record.student_with_token(request.path_params["token"])
    if student is None:
        raise HTTPException(404)
    return student


class _Site:
    def __init__(self, course: Course) -> None:
        self._file = CourseFile(course.path)
        self._administration = course.administration
        self._needs_checkpoint = False
        self._pages = Pages(course.title, course.bank, course.design, course.administration)

    @asynccontextmanager
    async def running(self, _: Starlette) -> AsyncIterator[None]:
        with self._file.held_open():
            catching_up = asyncio.create_task(self._keep_checkpointing())
            try:
                yield
            finally:
                catching_up.cancel()

    async def _keep_checkpointing(self) -> None:
        """Finish any checkpoint that another program was in the way of."""
        while True:
            await asyncio.sleep(_CHECKPOINT_SECONDS)
            self._file.checkpoint()

    async def _write[Outcome](self, change: Callable[[Record], Outcome]) -> Outcome:
        """Store a change. While another program has the lock, other requests are served."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                with self._file.writing() as record:
                    outcome = change(record)
                break
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
        # Answers that arrived together are committed first, and then share one checkpoint.
        self._needs_checkpoint = True
        await asyncio.sleep(0)
        if self._needs_checkpoint:
            self._needs_checkpoint = False
            self._file.checkpoint()
        return outcome

    async def show(self, request: Request) -> Response:
        """Records nothing, so a mail program that previews the link starts no test."""
        with self._file.reading() as record:
            student = _student(record, request)
            if due := self._administration.under_way(record, student):
                token = request.path_params["token"]
                return _reply(self._pages.question(record, student, due, token))
            return _reply(self._pages.home(record, student))

    async def submit(self, request: Request) -> Response:
        form = await _form(request)
        try:
            with self._file.reading() as record:
                _student(record, request)  # a false link never waits for the lock
            refusal = await self._write(
                lambda record: self._store(record, _student(record, request), form)
            )
        except StorageError as error:
            logging.getLogger(__name__).warning("A student's answer was not stored. %s", error)
            return _reply(self._pages.unsaved(form), 503)
        if refusal:
            return _reply(message_page(*refusal, back=True), 409)
        # Relative, so that it holds behind any proxy; and a reload then submits nothing.
        return RedirectResponse(f"./{request.path_params['token']}", 303, _HEADERS)

    def _store(self, record: Record, student: int, form: dict[str, str]) -> tuple[str, str] | None:
        """Gives a heading and a reason, if the answer is not the one that stands."""
        if "start" in form:  # if that test is no longer waiting, the student's page says why
            self._administration.start(record, student, int(form["start"]))
            return None
        test = int(form["test"])
        label = form["choice"].upper()
        try:
            standing = self._administration.answer(
                record, student, test, int(form["position"]), label
            )
        except InputError:
            raise HTTPException(400) from None
        if standing is None:
            return (
                "That answer was not saved",
                f"That question of test {test} is no longer open. Your earlier answers are saved.",
            )
        if standing != label:
            return (
                "You had already answered that question",
                f"Your first answer, {standing}, is saved and stands. You may have sent it from "
                "another tab or device, or before you went back. This second answer was not saved.",
            )
        return None

    async def image(self, request: Request) -> Response:
        with self._file.reading() as record:
            due = self._administration.under_way(record, _student(record, request))
            question = record.question(due.item, with_image=True) if due and due.item else None
        if question is None or question.image is None:
            raise HTTPException(404)
        return Response(question.image, headers=_HEADERS, media_type=question.image_type)

    async def font(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in _FONT_FILES:
            raise HTTPException(404)
        headers = _HEADERS | {"Cache-Control": "max-age=2592000"}
        return Response(font_file(name), headers=headers, media_type=_FONT_FILES[name])

    async def front(self, request: Request) -> Response:
        return _reply(
            message_page("Welcome", "Open the personal link that your instructor sent you.")
        )

    async def refuse(self, request: Request, error: Any) -> Response:
        status = error.status_code
        back = request.method == "POST" and status == 400
        response = _reply(message_page(*_REFUSALS.get(status, _REFUSALS[400]), back=back), status)
        if status == 413:
            response.headers["Connection"] = "close"  # or the rest of the body would be read
        return response

    async def unavailable(self, request: Request, error: Exception) -> Response:
        logging.getLogger(__name__).warning("A student's page could not be shown. %s", error)
        reason = "Your answers are safe. Try again in a moment."
        return _reply(message_page("Your page cannot be shown just now", reason, back=True), 503)


def make_app(course: Course) -> Starlette:
    site = _Site(course)
    routes = [
        Route("/s/font/{name}", site.font),
        Route("/s/{token}", site.show),
        Route("/s/{token}", site.submit, methods=["POST"]),
        Route("/s/{token}/image", site.image),
        Route("/", site.front),
    ]
    handlers = {HTTPException: site.refuse, StorageError: site.unavailable}
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=site.running)
    app.router.redirect_slashes = False  # that redirect would trust the request's Host
    return app


def serve(
    course: Course,
    host: str = "127.0.0.1",
    port: int = 8000,
    ready: Callable[[int], None] | None = None,
) -> None:
    """Serve until interrupted. `ready` is told the port, which the system picks if given 0."""
    course.administration.warm_up()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Try another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if ready:
        ready(listener.getsockname()[1])
    # There is no access log, as each of its lines would hold a student's link.
    config = uvicorn.Config(
        make_app(course), access_log=False, log_level="warning", server_header=False, ws="none"
    )
    with listener:
        uvicorn.Server(config).run([listener])
