"""What a page puts into a form comes back as it was."""

from seatrial.server.ui import forms
from seatrial.server.ui.rendering import templates
from seatrial.spec.base import json_value


def test_yaml_that_nobody_edited_is_the_same_data():
    data = {"tools": [{"name": "lookup", "mock": ["12e-34", "007", 1e300, 1e-7, None, "a\nb", {"<<": 1}]}], "n": 1}
    shown = templates().filters["yaml"](data)
    assert json_value(forms.mapping({"more": shown}, "more", "More")) == data
