from fastapi import APIRouter, Response

from seatrial.server.access import READ, authenticate
from seatrial.server.ui.visit import ThisVisit, new_cookie
from seatrial.store import sessions

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(visit: ThisVisit) -> Response:
    return visit.page("sign_in.html")


@router.post("/sign-in")
def sign_in(visit: ThisVisit) -> Response:
    def begin() -> str:
        state = visit.request.app.state
        caller = authenticate(state.store, state.settings, visit.form.pop("key", " "))
        caller.require(READ)
        earlier, visit.cookie = visit.cookie, new_cookie()  # whoever knew the earlier one learns nothing
        with caller.store.write() as db:
            sessions.end(db, earlier)
            sessions.begin(db, visit.cookie, caller.key.id)
        return "/" + visit.form.get("next", "").lstrip("/")

    return visit.submit(begin, lambda: sign_in_page(visit))


@router.post("/sign-out")
def sign_out(visit: ThisVisit) -> Response:
    with visit.request.app.state.store.write() as db:
        sessions.end(db, visit.cookie)
    visit.cookie = new_cookie()
    return visit.go_to("/sign-in")
