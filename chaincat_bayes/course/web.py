"""The students' page. It needs the `web` extra.

Handlers run one at a time on the event loop. Each is a fraction of a millisecond of work, and with
no threads there is nothing to race.
"""

import asyncio
import re
import socket
from collections.abc import Callable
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

from ..data.errors import InputError
from ..report.paths import draw_paths
from .course import Course
from .desk import Due

MAX_BODY = 256  # bytes; an answer takes about 30
_BODY_SECONDS = 10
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
    if len(dict(fields)) < len(fields):
        raise HTTPException(400)
    return dict(fields)


class _Site:
    def __init__(self, course: Course) -> None:
        self._desk = course.desk
        self._common = {
            "title": course.title,
            "synthetic": course.bank.synthetic,
            "design": course.design,
        }
        # Q13 is question 13 of a paper booklet, unless that would give two items one number.
        numbers = {item: re.sub(r"^\D*0*(\d+)$", r"\1", item) for item in course.bank.items}
        distinct = len(set(numbers.values())) == len(numbers)
        self._in_booklet = numbers if distinct else {item: item for item in numbers}

    def _student(self, request: Request) -> int:
        if (student := self._desk.holder(request.path_params["token"])) is None:
            raise HTTPException(404)
        return student

    async def show(self, request: Request) -> Response:
        """Records nothing, so a mail program that previews the link starts no test."""
        student = self._student(request)
        if (due := self._desk.due(student)) and due.item:
            return self._question(due, due.item, request.path_params["token"])
        results, path = self._desk.feedback(student), None
        if results:
            theta, _, lower, upper = np.transpose([result.estimate for result in results])[:, None]
            sat, tests = (
                np.array([[result.sat for result in results]]),
                [f"Test {r.test}" for r in results],
            )
            (path,) = draw_paths([""], tests, theta, lower, upper, sat)
        rows = [(r.test, _ESTIMATE.format(*r.estimate), r.level) for r in results if r.sat]
        return _page("home.html", due=due, results=results, rows=rows, path=path, **self._common)

    def _question(self, due: Due, item: str, token: str) -> Response:
        return _page(
            "question.html",
            due=due,
            question=self._desk.question(item),
            in_booklet=self._in_booklet[item],
            token=token,
            **self._common,
        )

    async def submit(self, request: Request) -> Response:
        form, student = await _form(request), self._student(request)
        if form.keys() == {"start"}:
            self._desk.start(student)
        elif form.keys() == {"test", "position", "choice"} and all(
            re.fullmatch("[0-9]{1,5}", form[k]) for k in ("test", "position")
        ):
            try:
                recorded = self._desk.answer(
                    student, int(form["test"]), int(form["position"]), form["choice"]
                )
            except InputError:
                raise HTTPException(400) from None
            if not recorded:
                raise HTTPException(409)
        else:
            raise HTTPException(400)
        # Relative, so that it holds behind any proxy; and a reload then submits nothing.
        return RedirectResponse(f"./{request.path_params['token']}", 303, _HEADERS)

    async def image(self, request: Request) -> Response:
        due = self._desk.due(self._student(request))
        question = self._desk.question(due.item, with_image=True) if due and due.item else None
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
        status, again = (
            error.status_code,
            request.method == "POST" and error.status_code in (400, 409),
        )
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


def make_app(course: Course) -> Starlette:
    site = _Site(course)
    routes = [
        Route("/s/{token}", site.show),
        Route("/s/{token}", site.submit, methods=["POST"]),
        Route("/s/{token}/image", site.image),
        Route("/", site.front),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: site.refuse})
    app.router.redirect_slashes = False  # that redirect would trust the request's Host
    return app


def serve(
    course: Course,
    host: str = "127.0.0.1",
    port: int = 8000,
    ready: Callable[[int], None] | None = None,
) -> None:
    """Serve until interrupted. `ready` is told the port, which the system picks if given 0."""
    course.desk.warm_up()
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
