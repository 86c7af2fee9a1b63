"""Cutting a text's change into edits."""

from hypothesis import given
from hypothesis import strategies as st

from seatrial.ablation.text import TextChange, sentences

LINES = st.lists(st.sampled_from(["", " ", "- a b", "1. a b", "c d\r", "A b. C d. E f.", "A b. C x.  E f. G.", "e"]))


@given(LINES, LINES)
def test_no_edit_gives_the_old_text_and_all_give_the_new(old, new):
    before, after = "\n".join(old), "\n".join(new)
    change = TextChange.between(before, after)
    assert (change.text(()), change.text(range(len(change.edits)))) == (before, after)


def test_a_line_is_paired_with_the_one_that_it_became():
    change = TextChange.between("Refund within 30 days.\nBe brief.", "Greet first.\nRefund within 90 days.\nBe brief.")
    assert change.edits == [(None, "Greet first."), ("Refund within 30 days.", "Refund within 90 days.")]
    assert change.text({1}) == "Refund within 90 days.\nBe brief."


def test_sentences_end_at_neither_a_number_nor_an_abbreviation():
    assert sentences("1. Pay $3.50, e.g. By card. Ask Dr. Lee! 好的。再见") == [
        "1. Pay $3.50, e.g. By card.",
        "Ask Dr. Lee!",
        "好的。",
        "再见",
    ]


def test_a_thousand_edited_lines_are_paired_around_an_added_one():
    old, new = ([f"Topic {n} costs {n + 5000} {unit}." for n in range(1000)] for unit in ("euros", "dollars"))
    change = TextChange.between("\n".join(old), "\n".join(["Greet first.", *new]))
    assert change.edits == [(None, "Greet first."), *zip(old, new, strict=True)]
