"""Tells from a request's path and body whether it may be a call to a model, and in which format."""

import re
from typing import Any, Literal

Api = Literal["openai", "openai-responses", "anthropic", "google", "embeddings", "unread", "unpriced"]

_PATHS: dict[Api, str] = {
    "openai": r"/chat/completions",
    "openai-responses": r"/responses",
    "anthropic": r"/messages|:(?:streamR|r)awPredict",
    "google": r":(?:streamG|g)enerateContent",
    "embeddings": r"/embeddings",
    # Other ways to have a model write: Bedrock, Ollama, Cohere, and older or newer endpoints.
    "unread": r"/model/.+/(?:converse|invoke)[a-z-]*|/(?:api|v[12])/(?:chat|generate)"
    r"|/v1\w*/(?:interactions|completions|threads/(?:[^/]+/)?runs)|/deployments/[^/]+/completions"
    r"|/agentAliases/[^/]+/sessions/[^/]+/text|/retrieveAndGenerate\w*|endpoints/[^/]+/invocations[a-z-]*",
    # These write no reply, but cost money.
    "unpriced": r":(?:embedContent|batchEmbedContents|predict)|/(?:api|v[12])/(?:embed|rerank)"
    r"|/(?:v1|deployments/[^/]+)/(?:images/(?:generations|edits)|audio/(?:speech|transcriptions|translations))"
    r"|/v1/responses/compact",
}
_PATH = re.compile("(?:" + "|".join(f"({path})" for path in _PATHS.values()) + ")/?$")
_UNMISTAKABLE = re.compile(
    r"/chat/completions|/v1/(?:responses|embeddings|audio/|images/|threads/)|/model/|/v1\w*/.*models/[^/]+:"
    r"|/openai/deployments/|/agentAliases/|/retrieveAndGenerate|/invocations"
)
_COUNTS_TOKENS = re.compile(r"token[^/]*$", re.IGNORECASE)  # which is free, and takes a chat's body
_SOCKET = re.compile(r"/(?:responses|realtime)/?$|BidiGenerateContent")


def api_of(url: str) -> Api | None:
    """The format that the path stands for. Other services have such paths too, so the body has the last word."""
    found = _PATH.search(without_query(url))
    return list(_PATHS)[found.lastindex - 1] if found and found.lastindex else None


def may_be_call(url: str, content: bytes | None) -> bool:
    """Whether the body of this POST is worth decoding."""
    return api_of(url) is not None or any(field in (content or b"") for field in (b'"messages"', b'"contents"'))


def is_call(url: str, body: dict[str, Any]) -> bool:
    """Whether this POST is to a model. A gateway can have any path, so a chat's body is enough."""
    path, api = without_query(url), api_of(url)
    if api and (_UNMISTAKABLE.search(path) or (api in ("unread", "unpriced") and "model" in body)):
        return True
    is_chat = isinstance(body.get("messages") or body.get("contents"), list) and body.keys() & {"model", "tools"}
    return bool(is_chat) and not _COUNTS_TOKENS.search(path)


def is_model_socket(path: str) -> bool:
    return _SOCKET.search(path) is not None


def without_query(url: str) -> str:
    return url.partition("?")[0]
