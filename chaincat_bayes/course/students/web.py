"""The students' page. It needs the `web` extra.

A form is always answered by a redirect. So a reload sends nothing again, and Back finds a page that
the browser can ask for afresh.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...data.errors import InputError, StorageError
from ...data.questions.question import Question
from ...store.record import Record
from ..course import Course
from .batches import Batches
from .listener import Listener
from .pages import Sent, font_file, message_page, wrong_link_page

MAX_BODY = 256  # bytes; an answer takes about 40
_BODY_SECONDS = 10
# A proxy must be the one to close an idle connection, or an answer could meet a closing one and be
# lost. Caddy does so after 2 minutes, and the slowest load balancers after 10.
_IDLE_SECONDS = 15 * 60
_CHECKPOINT_SECONDS = 0.25
_NUMBER = re.compile("[0-9]{1,5}")
_SENT = re.compile("([0-9]{1,5})-([0-9]{1,5})-([0-9A-Z])(?:-([0-9]{1,5}))?")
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
_MALFORMED = ("Nothing was recorded", "That was not an answer that this page could have sent.")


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
    has_fields = form.keys() - {"stamp"} in ({"start"}, {"test", "position", "choice"})
    numbers = [value for name, value in fields if name != "choice"]
    if len(form) < len(fields) or not has_fields or not all(map(_NUMBER.fullmatch, numbers)):
        raise HTTPException(400)
    if not re.fullmatch("[0-9A-Za-z]", form.get("choice", "A")):
        raise HTTPException(400)
    return form


def _sent(test: str, position: str, choice: str, stamp: str | None) -> Sent:
    return Sent(int(test), int(position), choice.upper(), None if stamp is None else int(stamp))


def _redirect(request: Request, query: str = "") -> Response:
    """To the student's page. It is relative, so that it holds behind any proxy."""
    return RedirectResponse(f"./{quote(request.path_params['token'])}{query}", 303, _HEADERS)


class _Site:
    def __init__(self, course: Course) -> None:
        self._file = course.file
        self._administration = course.administration
        self._pages = course.pages
        self._reads = Batches(course.file.reading)
        self._writes = Batches(course.file.writing)

    @asynccontextmanager
    async def running(self, _: Starlette) -> AsyncIterator[None]:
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

    async def show(self, request: Request) -> Response:
        """Records nothing, so a mail program that previews the link starts no test."""
        token = request.path_params["token"]
        if unstarted := _NUMBER.fullmatch(request.query_params.get("unstarted", "")):
            return _reply(self._pages.unsaved(None, start=int(unstarted[0])), 503)
        refused = _SENT.fullmatch(request.query_params.get("sent", ""))
        sent = _sent(*refused.groups()) if refused else None

        def page(record: Record) -> tuple[str, int]:
            student = record.student_with_token(token)
            if student is None:
                return self._pages.ended(record, token, sent), 404
            if sent:
                return self._pages.fate(record, student, sent)
            if due := self._administration.under_way(record, student):
                return self._pages.question(record, student, due, token), 200
            return self._pages.home(record, student), 200

        try:
            return _reply(*await self._reads.do(page))
        except StorageError:
            if sent is None:
                raise
            return _reply(self._pages.unsaved(sent), 503)

    async def submit(self, request: Request) -> Response:
        form = await _form(request)
        if "start" in form:
            return await self._start(request, int(form["start"]))
        sent = _sent(form["test"], form["position"], form["choice"], form.get("stamp"))

        def answer(record: Record, student: int) -> str | None:
            try:
                return self._administration.answer(record, student, *sent)
            except InputError:
                raise HTTPException(400) from None

        try:
            standing = await self._store(request, answer)
        except StorageError as error:
            logging.getLogger(__name__).warning("A student's answer was not stored. %s", error)
            standing = None
        if standing == sent.choice:
            return _redirect(request)
        return _redirect(request, "?sent=" + "-".join(str(x) for x in sent if x is not None))

    async def _start(self, request: Request, test: int) -> Response:
        """If that test is no longer waiting, the student's page says why."""
        try:
            await self._store(request, partial(self._administration.start, test=test))
        except StorageError as error:
            logging.getLogger(__name__).warning("A student could not start a test. %s", error)
            return _redirect(request, f"?unstarted={test}")
        return _redirect(request)

    async def _store[Outcome](
        self, request: Request, change: Callable[[Record, int], Outcome]
    ) -> Outcome | None:
        """Make a change for the link's student, if it has one."""

        def student_in(record: Record) -> int | None:
            return record.student_with_token(request.path_params["token"])

        def change_for_student(record: Record) -> Outcome | None:
            student = student_in(record)
            return None if student is None else change(record, student)

        if await self._reads.do(student_in) is None:  # a false link never waits for the lock
            return None
        return await self._writes.do(change_for_student)

    async def image(self, request: Request) -> Response:
        def question_due(record: Record) -> Question | None:
            student = record.student_with_token(request.path_params["token"])
            due = None if student is None else self._administration.under_way(record, student)
            return record.question(due.item, with_image=True) if due and due.item else None

        question = await self._reads.do(question_due)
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
        page = wrong_link_page() if status == 404 else message_page(*_MALFORMED, back=back)
        response = _reply(page, status)
        if request.method == "POST":  # it says nothing private, and Back needs it kept
            response.headers["Cache-Control"] = "private"
        if status == 413:
            response.headers["Connection"] = "close"  # or the rest of the body would be read
        return response

    async def unavailable(self, request: Request, error: Exception) -> Response:
        logging.getLogger(__name__).warning("A student's page could not be shown. %s", error)
        reason = "Try again in a moment. If this keeps happening, tell your instructor."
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


def _closing_when_crowded(app: ASGIApp, listener: Listener) -> ASGIApp:
    async def crowd_aware_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_close(message: Message) -> None:
            if message["type"] == "http.response.start" and listener.is_crowded:
                MutableHeaders(scope=message)["Connection"] = "close"
            await send(message)

        await app(scope, receive, send_and_close)

    return crowd_aware_app


def serve(
    course: Course,
    host: str = "127.0.0.1",
    port: int = 8000,
    ready: Callable[[int], None] | None = None,
) -> None:
    """Serve until interrupted. `ready` is told the port, which the system picks if given 0."""
    course.administration.warm_up(course.bank)
    with Listener(host, port) as listener:
        config = uvicorn.Config(
            _closing_when_crowded(make_app(course), listener),
            loop="asyncio",  # uvloop would not ask the listener whether it has room
            timeout_keep_alive=_IDLE_SECONDS,
            access_log=False,  # each of its lines would hold a student's link
            log_level="warning",
            server_header=False,
            ws="none",
        )
        if ready:
            ready(listener.getsockname()[1])
        uvicorn.Server(config).run([listener])
