"""Tells from a request's path whether it may be a call to a model, and in which format."""

import re
from typing import Literal

Api = Literal["openai", "openai-responses", "anthropic", "google", "embeddings", "unread", "unpriced"]

_PATHS: dict[Api, str] = {
    "openai": r"/chat/completions",
    "openai-responses": r"/responses",
    "anthropic": r"/messages|:(?:streamR|r)awPredict",
    "google": r":(?:streamG|g)enerateContent",
    "embeddings": r"/embeddings",
    # Other ways to have a model write: Bedrock, Ollama, Cohere, and older or newer endpoints.
    "unread": r"/model/.+/(?:converse|invoke)[a-z-]*|/(?:api|v[12])/(?:chat|generate)"
    r"|/v1\w*/(?:interactions|completions|threads/(?:[^/]+/)?runs)",
    # These write no reply, but cost money.
    "unpriced": r":(?:embedContent|batchEmbedContents|predict)|/(?:api|v[12])/(?:embed|rerank)"
    r"|/v1/(?:responses/compact|images/(?:generations|edits)|audio/(?:speech|transcriptions|translations))",
}
_PATH = re.compile("(?:" + "|".join(f"({path})" for path in _PATHS.values()) + ")/?$")
_UNMISTAKABLE = re.compile(
    r"/chat/completions|/v1/(?:responses|embeddings|audio/|images/)|/model/|/v1\w*/.*models/[^/]+:"
)


def api_of(method: str, url: str) -> Api | None:
    """The format that the path stands for. Other services have such paths too, so the body has the last word."""
    found = _PATH.search(without_query(url)) if method.upper() == "POST" else None
    return list(_PATHS)[found.lastindex - 1] if found and found.lastindex else None


def is_unmistakable(url: str) -> bool:
    """Whether a path that has a format can only be a model's."""
    return _UNMISTAKABLE.search(without_query(url)) is not None


def without_query(url: str) -> str:
    return url.partition("?")[0]
