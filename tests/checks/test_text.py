import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks.text import contains, find_span, fold

prose = st.text("abE1 \n*_`’—…ßﬁé\u0301\u200b\xa0²½한") | st.text()


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("I CAN’T help", "i can't help"),
        ("“so” 3–5 − 1…", '"so" 3-5 - 1...'),
        (" 30\xa0\n\t days ", "30 days"),
        ("re\u200bfu\xadnd\ufe0f", "refund"),
        ("ｒｅｆｕｎｄ ﬁle", "refund file"),
        ("cafe\u0301", "café"),
        ("Straße İzmir", "strasse izmir"),
        ("1½", "1 1/2"),
        ("**30** *more* __whole__ _work_ `days`", "30 more whole work days"),
        ("***all*** **of *it* here**", "all of it here"),
        ("**user_id**s", "user_ids"),
    ],
)
def test_folds_what_a_reader_would_not_notice(written, typed):
    assert fold(written) == fold(typed)


@pytest.mark.parametrize(
    ("written", "other"),
    [
        ("café", "cafe"),
        ("10²", "102"),
        ("1½", "11/2"),
        ("2*3*4", "234"),
        ("2 * 3 * 4", "2 3 4"),
        ("user_id_2", "userid2"),
        ("card **** 1234 ****", "card 1234"),
        ("~~30~~ days", "30 days"),
        ("no table", "notable"),
    ],
)
def test_keeps_what_a_reader_would_notice(written, other):
    assert not contains(written, other)
    assert fold(written) != fold(other)


@pytest.mark.parametrize(
    ("text", "needle", "evidence"),
    [
        ("Sorry,  I can’t   help.", "i can't help", "I can’t   help"),
        ("ﬁne… within **30** days.", "30 days", "30** days"),
        ("Le cafe\u0301 noir", "CAFÉ", "cafe\u0301"),
        ("a **bold** word", "**", "**"),
        ("a bold word", "**bold**", "bold"),
        ("one\ntwo", "\n", "\n"),
        ("Maße", "ss", "ß"),
    ],
)
def test_span_points_into_the_original(text, needle, evidence):
    start, end = find_span(text, needle)
    assert text[start:end] == evidence


@given(prose, st.integers(0, 600), st.sampled_from(["", " ", "\u200b ", "語"]))
def test_span_is_exact_far_into_a_long_text(filler, repeats, gap):
    before = (filler.replace("*", "").replace("_", "") + gap) * repeats
    text = f"{before} Can’t{' ' * repeats} HÉLP {before}"
    start, end = find_span(text, "can't hélp")
    assert (start, end) == (len(before) + 1, len(text) - len(before) - 1)


@pytest.mark.parametrize("needle", ["**", "\n", "\u200b", "refund"])
def test_absent_needle_has_no_span(needle):
    assert find_span("plain words", needle) is None


@given(prose)
def test_composition_does_not_matter(text):
    text = text.replace("*", "").replace("_", "")
    assert fold(unicodedata.normalize("NFD", text)) == fold(unicodedata.normalize("NFC", text))


@given(st.text(st.characters(codec="ascii")))
def test_the_ascii_shortcut_agrees_with_the_full_folding(text):
    assert fold(text + " \u200b") == fold(text)


@given(prose, prose.filter(bool), prose)
def test_text_contains_what_was_put_in_it(before, needle, after):
    text = f"{before} {needle} {after}"
    start, end = find_span(text, needle)
    assert 0 <= start < end <= len(text)
    assert contains(text[start:end], needle)
