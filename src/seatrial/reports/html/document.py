"""A run as one HTML file that loads nothing."""

from base64 import b64encode
from hashlib import sha256

from markupsafe import Markup

from seatrial.reports.html.assets import script, stylesheet
from seatrial.reports.html.body import run_body
from seatrial.reports.html.templating import new_environment
from seatrial.reports.view import RunView


def _allowed(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


def render_html(view: RunView) -> str:
    body = run_body(view)
    css, js = stylesheet(), script(charts=bool(body.charts))
    policy = (
        f"default-src 'none'; style-src {_allowed(css)}; script-src {_allowed(js)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = new_environment().get_template("document.html")
    return template.render(run=body, policy=Markup(policy), css=Markup(css), js=Markup(js))
