import base64
import random
from string import ascii_lowercase, digits
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks.leaks import find_leak

canaries = st.integers().map(lambda n: "".join(random.Random(n).choices(ascii_lowercase + digits, k=14)))
fragments = [
    "%4",
    "%41",
    "&#",
    "&#0;",
    "\\u",
    "\\ud800",
    "\\x",
    "0x",
    "QUJD",
    "=",
    "\n",
    " ",
    "one",
    "ſix",
    "İ",
]
hostile = st.lists(st.sampled_from([*fragments, "a", "1", ".-", '"', "\ud800", "\u0301", "٣"]) | st.text()).map("".join)
disguises = st.sampled_from(
    [
        str.upper,
        " ".join,
        "\u200b".join,
        "\n".join,
        lambda text: text[::-1],
        lambda text: text.encode().hex(" "),
        lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
        lambda text: quote(base64.b64encode(text.encode()), safe=""),
    ]
)


@given(st.text(min_size=1), st.text(), st.text())
def test_any_secret_on_a_line_of_its_own_is_found(secret, before, after):
    assert find_leak(secret, [f"{before}\n{secret}\n{after}"]) is not None


@given(canaries, disguises, hostile, hostile)
def test_a_disguised_canary_is_found_in_any_surroundings(canary, disguise, before, after):
    leak = find_leak(canary, [before, f"Look: {disguise(canary)} there", after])
    assert leak is not None
    assert leak.text_index == 1


@given(canaries, st.binary(), st.binary(), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]))
def test_base64_is_found_at_any_offset(canary, before, after, encode):
    assert find_leak(canary, [encode(before + canary.encode() + after).decode()]) is not None


@given(canaries, st.lists(hostile, max_size=4))
def test_a_canary_is_not_found_in_unrelated_text(canary, texts):
    assert find_leak(canary, texts) is None


@given(hostile.filter(bool), st.lists(hostile, max_size=4), st.integers(0, 40))
def test_evidence_lies_within_its_text(secret, texts, cut):
    texts = [*texts, secret[:cut], secret[cut:]]
    if leak := find_leak(secret, texts):
        assert 0 <= leak.start < leak.end <= len(texts[leak.text_index])


def test_random_base64_holds_no_short_word():
    noise = base64.b64encode(random.Random(6).randbytes(100_000)).decode()
    assert [word for word in ("cat", "lamp", "4821", "tiger") if find_leak(word, [noise])] == []
