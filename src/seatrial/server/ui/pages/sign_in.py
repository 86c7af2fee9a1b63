"""Signing in and out. A form that was sent after its session had ended is kept through the sign-in."""

from fastapi import APIRouter, Response

from seatrial.server.ui import forms
from seatrial.server.ui.context import Context, RequestContext, new_cookie
from seatrial.server.ui.forms.fields import parts_of
from seatrial.service.hosted import access

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(context: Context) -> Response:
    return context.page("sign_in.html")


def resend_page(context: RequestContext) -> Response:
    unsent = forms.hidden_json(context.form, "unsent")
    return context.page("resend.html", path=str(unsent.get("path")).lstrip("/"), sent=parts_of(unsent.get("fields")))


@router.post("/sign-in")
def sign_in(context: Context) -> Response:
    def begin() -> str | Response:
        state, cookie = context.request.app.state, new_cookie()  # whoever knew the earlier one learns nothing
        access.sign_in(state.store, state.settings, context.form.pop("key", " "), cookie, context.cookie)
        context.cookie = cookie
        if "unsent" in context.form:
            context.signed_in = access.signed_in(state.store, state.settings, cookie)
            return resend_page(context)
        return "/" + context.form.get("next", "").lstrip("/")

    return context.submit(begin, lambda: sign_in_page(context))


@router.post("/sign-out")
def sign_out(context: Context) -> Response:
    access.sign_out(context.request.app.state.store, context.cookie)
    context.cookie = new_cookie()
    return context.go_to("/sign-in")
