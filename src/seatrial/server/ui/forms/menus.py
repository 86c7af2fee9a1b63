"""Fields that offer names, so that nobody has to know them by heart."""

from seatrial.checks.language import NAMES, OTHER
from seatrial.server.ui.forms.fields import Field, Menu, Text
from seatrial.service.hosted.offers import Offers

LANGUAGES = dict(sorted(((code, name) for code, name in NAMES.items() if code != OTHER), key=lambda pair: pair[1]))


def tool_field(offers: Offers, key: str) -> Field:
    if offers.has_unlisted_tools:
        return Text(key, "Tool", offers=offers.tools)
    empty = "Choose…" if offers.tools else "The agent has no tools yet"
    return Menu(key, "Tool", options={name: name for name in offers.tools}, empty=empty)


def model_field(offers: Offers, label: str = "Model", hint: str = "") -> Field:
    hint = f"{hint} Write the provider, a slash and the model, such as openai-responses/gpt-6-luna.".strip()
    return Text("model", label, hint, offers=offers.models)
