"""The web UI. Its pages call the same actions as the API, and so have the same permissions."""

from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from seatrial.core.errors import NotFoundError, SeatrialError, StoreError
from seatrial.server.ui.context import RequestContext, UnsentFormError, context_of, new_cookie
from seatrial.server.ui.pages import (
    agents,
    approvals,
    conversations,
    golden_sets,
    playground,
    runs,
    settings,
    sign_in,
    tests,
    uploads,
    versions,
)
from seatrial.server.ui.rendering import ROOT, static_files
from seatrial.service.hosted.errors import UnauthorizedError, problem_of

_NO_SUCH_PAGE = "There is no such page."


def _static_file(name: str) -> Response:
    if name not in static_files():
        raise NotFoundError(_NO_SUCH_PAGE)
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(static_files()[name], headers={"Cache-Control": "max-age=31536000, immutable"}, media_type=kind)


def _refusal(request: Request, error: Exception) -> Response:
    context = RequestContext(request, new_cookie()) if isinstance(error, StoreError) else context_of(request)
    if isinstance(error, UnauthorizedError):
        query = f"?{request.url.query}" if request.url.query else ""
        wanted = request.url.path.removeprefix(ROOT) + query if request.method == "GET" else "/"
        return context.go_to("/sign-in" if wanted == "/" else f"/sign-in?next={quote(wanted)}")
    context.problem = problem_of(error if isinstance(error, SeatrialError) else NotFoundError(_NO_SUCH_PAGE))
    page = context.page("refusal.html")
    del page.headers["set-cookie"]  # a request from another site comes without the cookie, and must not replace it
    return page


def _keep_form(request: Request, error: Exception) -> Response:
    context = context_of(request)
    context.form = {"unsent": str(error)}
    return sign_in.resend_page(context) if context.signed_in else sign_in.sign_in_page(context)


def mount_ui(app: FastAPI) -> None:
    ui = FastAPI(openapi_url=None)
    ui.state = app.state
    for kind in (SeatrialError, HTTPException, RequestValidationError):
        ui.add_exception_handler(kind, _refusal)
    ui.add_exception_handler(UnsentFormError, _keep_form)
    ui.get("/static/{name}")(_static_file)
    for pages in (
        sign_in,
        agents,
        versions,
        tests,
        golden_sets,
        uploads,
        runs,
        settings,
        conversations,
        playground,
        approvals,
    ):
        ui.include_router(pages.router)
    app.mount(ROOT, ui)
    app.get("/", include_in_schema=False, name="web_ui")(lambda: RedirectResponse(f"{ROOT}/"))
