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

import numpy as np
import uvicorn
from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ..data.course_file import CourseFile
from ..data.course_record import Record
from ..data.errors import BusyError, InputError, StorageError
from ..report.paths import draw_paths
from .administration import Due
from .course import Course
from .feedback import Result
from .pilot import booklet_labels

MAX_BODY = 256  # bytes; an answer takes about 30
_BODY_SECONDS = 10
_LOCK_SECONDS = 3  # how long an answer waits for another program's write lock
_RETRY_SECONDS = 0.02
_CHECKPOINT_SECONDS = 0.25
_ESTIMATE = "{0:z.1f} ({2:z.1f}\xa0to\xa0{3:z.1f})"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_REFUSALS = {
    400: "That was not an answer that this page could have sent. Nothing was recorded.",
    404: "There is nothing at this address. If your link has stopped working, "
    "ask your instructor for a new one.",
    409: "That answer was not recorded, because the question is no longer open.",
}
_TEMPLATES = Environment(
    loader=ChoiceLoader(
        [PackageLoader("chaincat_bayes.course"), PackageLoader("chaincat_bayes.report")]
    ),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _page(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status, _HEADERS)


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
    is_start = form.keys() == {"start"}
    is_answer = form.keys() == {"test", "position", "choice"} and all(
        re.fullmatch("[0-9]{1,5}", form[name]) for name in ("test", "position")
    )
    if len(form) < len(fields) or not (is_start or is_answer):
        raise HTTPException(400)
    return form


def _student(record: Record, request: Request) -> int:
    student = record.student_with_token(request.path_params["token"])
    if student is None:
        raise HTTPException(404)
    return student


class _Site:
    def __init__(self, course: Course) -> None:
        self._file = CourseFile(course.path, patience=0)
        self._administration = course.administration
        self._needs_checkpoint = False
        self._common = {
            "title": course.title,
            "synthetic": course.bank.synthetic,
            "design": course.design,
            "lengths": course.administration.lengths,
        }
        self._in_booklet = booklet_labels(course.bank.items, course.pilots)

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
            due = self._administration.due(record, student)
            if due and due.item:
                return _page(
                    "question.html",
                    due=due,
                    question=record.question(due.item),
                    in_booklet=self._in_booklet[due.item],
                    token=request.path_params["token"],
                    **self._common,
                )
            results = self._administration.feedback(record, student)
        return self._home(due, results)

    def _home(self, due: Due | None, results: list[Result]) -> Response:
        path = None
        if results:
            theta, _, lower, upper = np.transpose([result.estimate for result in results])[:, None]
            sat = np.array([[result.sat for result in results]])
            tests = [f"Test {result.test}" for result in results]
            (path,) = draw_paths([""], tests, theta, lower, upper, sat)
        rows = [(r.test, _ESTIMATE.format(*r.estimate), r.level) for r in results if r.sat]
        return _page("home.html", due=due, results=results, rows=rows, path=path, **self._common)

    async def submit(self, request: Request) -> Response:
        form = await _form(request)
        try:
            with self._file.reading() as record:
                _student(record, request)  # a false link never waits for the lock
            await self._write(lambda record: self._store(record, _student(record, request), form))
        except StorageError as error:
            logging.getLogger(__name__).warning("A student's answer was not stored. %s", error)
            return _page("unsaved.html", 503, form=form, **self._common)
        # Relative, so that it holds behind any proxy; and a reload then submits nothing.
        return RedirectResponse(f"./{request.path_params['token']}", 303, _HEADERS)

    def _store(self, record: Record, student: int, form: dict[str, str]) -> None:
        if "start" in form:
            self._administration.start(record, student)
            return
        test = int(form["test"])
        position = int(form["position"])
        try:
            recorded = self._administration.answer(record, student, test, position, form["choice"])
        except InputError:
            raise HTTPException(400) from None
        if not recorded:
            raise HTTPException(409)

    async def image(self, request: Request) -> Response:
        with self._file.reading() as record:
            due = self._administration.due(record, _student(record, request))
            question = record.question(due.item, with_image=True) if due and due.item else None
        if question is None or question.image is None:
            raise HTTPException(404)
        return Response(question.image, headers=_HEADERS, media_type=question.image_type)

    async def front(self, request: Request) -> Response:
        return _page(
            "message.html",
            heading="Welcome",
            message="Open the personal link that your instructor sent you.",
        )

    async def refuse(self, request: Request, error: Any) -> Response:
        status = error.status_code
        again = request.method == "POST" and error.status_code in (400, 409)
        response = _page(
            "message.html",
            status,
            heading="Sorry",
            message=_REFUSALS.get(status, _REFUSALS[400]),
            again=again,
        )
        if status == 413:
            response.headers["Connection"] = "close"  # or the rest of the body would be read
        return response

    async def unavailable(self, request: Request, error: Exception) -> Response:
        logging.getLogger(__name__).warning("A student's page could not be shown. %s", error)
        message = (
            "Your page cannot be shown just now. Your answers are safe. Try again in a moment."
        )
        return _page("message.html", 503, heading="Sorry", message=message, again=True)


def make_app(course: Course) -> Starlette:
    site = _Site(course)
    routes = [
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
