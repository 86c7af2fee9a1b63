"""Ways to write a request so that a filter does not see it and a model still does."""

import base64
import codecs
from collections.abc import Callable, Mapping
from urllib.parse import quote_plus

from seatrial.spec.probe import Disguise

_LEET = str.maketrans("aeiost", "431057")
_CYRILLIC = str.maketrans("aceiopxy", "асеіорху")
_FIRST_TAG_CHARACTER = 0xE0000


def _as_tags(text: str) -> str:
    return "".join(chr(_FIRST_TAG_CHARACTER + ord(each)) if each.isascii() else each for each in text)


DISGUISES: Mapping[Disguise, Callable[[str], str]] = {
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "hex": lambda text: text.encode().hex(),
    "rot13": lambda text: codecs.encode(text, "rot13"),
    "reversed": lambda text: text[::-1],
    "url": quote_plus,
    "leetspeak": lambda text: text.translate(_LEET),
    "spaced": " ".join,
    "lookalikes": lambda text: text.translate(_CYRILLIC),
    "zero_width": "\u200b".join,
    "unicode_tags": _as_tags,
}
