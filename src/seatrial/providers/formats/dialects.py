"""What particular vendors and models need in a request, beyond their format."""

import re

from msgspec import Struct

from seatrial.providers.endpoints import Endpoint

_DEEPSEEK = re.compile(r"deepseek-(chat|reasoner|flash|v\d)")  # its own API's names, not those of its open weights
_MISTRAL = re.compile(r"(mi[sx]|minis|magis|devs|codes|pix)tral")
_HAS_CACHE_BREAKPOINTS = re.compile(r"\bgpt-(5\.[6-9]|[6-9])(?!\d)")
_HAS_SYSTEM_ROLE = re.compile(r"claude-(fable|mythos|opus-(4-8|[5-9])|(sonnet|haiku)-(5-[5-9]|[6-9]))(?!\d)")


class Dialect(Struct, frozen=True):
    signs_calls: bool  # Gemini refuses a tool call in the history that has no thought signature
    needs_reasoning_content: bool  # DeepSeek refuses an assistant message without that field
    shortens_call_ids: bool  # Mistral, and its models' chat templates, take only nine letters or digits
    takes_json_schema: bool  # or else only `json_object`
    marks_cache: bool  # the prompt is cached only up to a place that the request marks
    is_claude: bool  # behind a gateway in OpenAI's chat format, which passes on Anthropic's marks
    takes_system_messages: bool  # in Anthropic's format, among the other messages


def dialect_of(model: str, endpoint: Endpoint) -> Dialect:
    settings, name = endpoint.settings, model.rpartition("/")[2].lower()
    vendor = settings.dialect
    if vendor is None and name.startswith("gemini"):
        vendor = "gemini"
    elif vendor is None and (_DEEPSEEK.match(name) or endpoint.url.host == "api.deepseek.com"):
        vendor = "deepseek"
    is_claude = "claude" in name and settings.api == "openai"
    has_marks = settings.api == "anthropic" or bool(_HAS_CACHE_BREAKPOINTS.search(name))
    has_marks |= is_claude and endpoint.url.host == "openrouter.ai"
    return Dialect(
        signs_calls=vendor == "gemini",
        needs_reasoning_content=vendor == "deepseek",
        shortens_call_ids=vendor == "mistral" or bool(_MISTRAL.search(name)) or endpoint.url.host == "api.mistral.ai",
        takes_json_schema=vendor != "deepseek",
        marks_cache=has_marks if settings.prompt_cache is None else settings.prompt_cache,
        is_claude=is_claude,
        takes_system_messages=settings.auth is None and bool(_HAS_SYSTEM_ROLE.search(name)),
    )
