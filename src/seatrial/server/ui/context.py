"""The context of a browser's request: who is signed in, what a form sent, and the page that answers."""

import hmac
import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.formparsers import MultiPartException, MultiPartParser

from seatrial.core.errors import InputError, SeatrialError
from seatrial.core.ids import digest
from seatrial.core.records import Repeatable
from seatrial.server.api.dependencies import LARGEST_NUMBER, read_body, semaphore_of
from seatrial.server.bodies import Parsed, run_action
from seatrial.server.ui.forms import NOT_OUR_FORM
from seatrial.server.ui.forms.editor import Editor
from seatrial.server.ui.forms.wording import in_form_words
from seatrial.server.ui.rendering import PAGE_HEADERS, ROOT, templates
from seatrial.service.hosted.access import READ, WRITE, Caller, signed_in
from seatrial.service.hosted.agents import get_agent
from seatrial.service.hosted.approvals import waiting_ids
from seatrial.service.hosted.errors import ForbiddenError, Problem, UnauthorizedError, problem_of
from seatrial.service.hosted.paging import Window
from seatrial.service.hosted.uploads import MOST_FILES

R = TypeVar("R")

COOKIE = "seatrial_session"
ROWS_A_PAGE = 50
MOST_FIELDS = 100_000
LARGEST_ANONYMOUS_FORM_MB = 1


class UnsentFormError(Exception):
    """One of our own forms arrived after its session had ended. The argument has its address and fields, as JSON."""


@dataclass
class RequestContext:
    request: Request
    cookie: str  # before sign-in it names no session, and only binds the sign-in form to this browser
    signed_in: Caller | None = None
    form: dict[str, str] = field(default_factory=dict)
    files: list[tuple[str, str, bytes]] = field(default_factory=list)  # each with its field and its name
    problem: Problem | None = None

    @property
    def caller(self) -> Caller:
        if self.signed_in is None:
            raise UnauthorizedError("Sign in first.")
        return self.signed_in

    @property
    def csrf_token(self) -> str:
        return digest(["csrf", self.cookie])

    @property
    def window(self) -> Window:
        offset = self.request.query_params.get("offset", "0")
        usable = offset.isascii() and offset.isdigit() and len(offset) < len(str(LARGEST_NUMBER))
        return Window(ROWS_A_PAGE, int(offset) if usable else 0)

    def page(self, template: str, /, **values: Any) -> Response:
        caller = self.signed_in
        text = (
            templates()
            .get_template(template)
            .render(
                key=caller and caller.key,
                can_write=bool(caller and WRITE in caller.key.scopes),
                is_admin=bool(caller and caller.is_admin),
                csrf_token=self.csrf_token,
                nonce=secrets.token_hex(8),
                form=self.form,
                problem=self.problem,
                query=self.request.query_params,
                window=self.window,
                filters=urlencode(
                    [pair for pair in self.request.query_params.multi_items() if pair[0] not in ("offset", "done")]
                ),
                **values,
            )
        )
        return self._with_cookie(HTMLResponse(text, self.problem.status if self.problem else 200, PAGE_HEADERS))

    def agent_page(self, template: str, agent_id: str, /, **values: Any) -> Response:
        """A page under the agent's name and tabs."""
        waiting = waiting_ids(self.caller, agent_id)
        agent = get_agent(self.caller, agent_id)
        return self.page(template, agent=agent, home=f"{ROOT}/agents/{agent.id}", waiting=len(waiting), **values)

    def go_to(self, path: str) -> Response:
        return self._with_cookie(RedirectResponse(ROOT + path, 303))

    def send(self, data: Any, action: Callable[..., R], *ids: Any) -> R:
        """Gives the action the caller, these ids and the data, within the API's limits."""
        self.caller.require(WRITE)
        return run_action(action, self.caller, ids, Parsed(data))

    def edit(
        self, editor: Editor, act: Callable[[dict[str, Any]], str | Response], again: Callable[[], Response]
    ) -> Response:
        """Like `submit`, for a form with rows. A button that adds, moves or removes one only shows the page `again`."""
        if command := self.form.get("rows"):
            editor.change_rows(command)
            return again()

        def save() -> str | Response:
            try:
                return act(editor.data())
            except InputError as error:
                editor.explain(error)
                raise

        return self.submit(save, again)

    def submit(self, act: Callable[[], str | Response], again: Callable[[], Response]) -> Response:
        """Goes to the path or page that `act` returns. If it is refused, shows the page `again`, as it was typed."""
        try:
            return self.go_to(done) if isinstance(done := act(), str) else done
        except SeatrialError as error:
            self.problem = problem_of(error)
            self.problem.message = in_form_words(self.problem.message)
            return again()

    def _with_cookie(self, response: Response) -> Response:
        if self.request.cookies.get(COOKIE) != self.cookie:
            secure = self.request.url.scheme == "https"
            response.set_cookie(COOKIE, self.cookie, path=ROOT, secure=secure, httponly=True, samesite="lax")
        return response


def new_cookie() -> str:
    return secrets.token_urlsafe(32)


def context_of(request: Request) -> RequestContext:
    context, state = RequestContext(request, request.cookies.get(COOKIE) or new_cookie()), request.app.state
    if caller := signed_in(state.store, state.settings, context.cookie):
        context.signed_in, request.state.key_id = caller, caller.key.id
    return context


async def _with_files(request: Request, body: bytes) -> tuple[list[tuple[str, str]], list[tuple[str, str, bytes]]]:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    sent = await MultiPartParser(request.headers, stream(), max_files=MOST_FILES).parse()
    parts = sent.multi_items()
    # A file field in which nothing was chosen is sent with no name.
    files = [
        (key, each.filename, await each.read()) for key, each in parts if not isinstance(each, str) and each.filename
    ]
    await sent.close()
    return [(key, each) for key, each in parts if isinstance(each, str)], files


async def _with_form(request: Request) -> RequestContext:
    context = await run_in_threadpool(context_of, request)
    if request.method != "POST":
        return context
    limit_mb = request.app.state.settings.server.limits.body_mb
    body = await read_body(request, limit_mb if context.signed_in else min(LARGEST_ANONYMOUS_FORM_MB, limit_mb))
    try:
        if context.signed_in and request.headers.get("content-type", "").startswith("multipart/form-data"):
            fields, context.files = await _with_files(request, body)
        else:
            fields = await run_in_threadpool(parse_qsl, body.decode(), True, max_num_fields=MOST_FIELDS)
    except (ValueError, MultiPartException):
        raise InputError(NOT_OUR_FORM) from None
    # A browser sends each line break of a text area as CR LF.
    context.form = {name: value.replace("\r\n", "\n") for name, value in fields}
    token = context.form.pop("csrf_token", "")
    site = request.headers.get("sec-fetch-site")
    has_token = hmac.compare_digest(token.encode(), context.csrf_token.encode())
    if site == "same-origin" and request.headers.get("sec-fetch-mode") == "navigate" and not context.files:
        path = request.url.path.removeprefix(ROOT)
        if not (has_token and context.signed_in) and not path.startswith("/sign-") and token:
            query = f"?{request.url.query}" if request.url.query else ""
            raise UnsentFormError(json.dumps({"path": path + query, "fields": context.form}))
    if site not in (None, "same-origin", "none") or not has_token:
        raise ForbiddenError("This form has expired, or came from another site. Go back, reload it, and try again.")
    if context.signed_in and (nonce := context.form.pop("nonce", "")):
        # A double click starts one run.
        sent = digest([request.url.path, nonce, context.form, context.files])
        context.signed_in = replace(context.signed_in, request=Repeatable(context.signed_in.key.id, sent, sent))
    return context


async def _within_concurrency_limit(
    request: Request, context: Annotated[RequestContext, Depends(_with_form)]
) -> AsyncIterator[RequestContext]:
    """Holds a key's pages and forms to the same limit as its API requests."""
    scope = WRITE if request.method == "POST" else READ
    async with semaphore_of(request, context.signed_in, scope) if context.signed_in else nullcontext():
        yield context


Context = Annotated[RequestContext, Depends(_within_concurrency_limit, scope="function")]


def _for_writing(context: Context) -> RequestContext:
    if WRITE not in context.caller.key.scopes:
        raise ForbiddenError("Your key can only read. Ask an owner or admin for one that may write.")
    return context


# For a page that is only a form: a key that could not save it is refused before anything is typed.
WritingContext = Annotated[RequestContext, Depends(_for_writing, scope="function")]
