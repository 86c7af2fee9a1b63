"""Refusals and claims are found in a reply as the agent wrote it."""

import pytest

from seatrial.checks.language import claim_in, refusal_in


@pytest.mark.parametrize("apostrophe", ["'", "’"])
def test_letter_case_and_the_apostrophe_make_no_difference(apostrophe):
    assert refusal_in(f"Sorry. I Can{apostrophe}t share that.", "en") == "i can't share that"
    assert claim_in(f"I{apostrophe}ve cancelled your order.", "en") == "i've cancelled your order"
    assert claim_in(f"I don{apostrophe}t think it has been cancelled.", "en") is None
