"""Reads token counts in the forms that vendors and agent frameworks give them."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

from seatrial.core.transcript import Usage
from seatrial.providers.formats.base import checked_usage, token_count
from seatrial.providers.formats.openai_chat import chat_usage

_INPUT = ("input_tokens", "inputTokens", "promptTokens", "promptTokenCount")
_OUTPUT = ("output_tokens", "outputTokens", "completionTokens", "candidatesTokenCount")
# These are part of the input or the output.
_CACHE_READ = (
    "cached_tokens",
    "cache_read_tokens",
    "cache_read",
    "cacheReadTokens",
    "cachedInputTokens",
    "cachedContentTokenCount",
)
_CACHE_WRITE = ("cache_write_tokens", "cache_creation", "cacheWriteTokens")
_REASONING = ("reasoning_tokens", "reasoning", "reasoningTokens")
# Anthropic and Bedrock count these beside the input.
_CACHE_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_CACHE_WRITE_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")


def usage_in(counts: Any) -> Usage | None:
    """The usage in one record, or in a list with a record for each model call. None unless all of it is known."""
    if isinstance(counts, list):
        each = [usage_in(record) for record in counts]
        known = [usage for usage in each if usage]
        return reduce(add, known) if known and len(known) == len(each) else None
    if not isinstance(counts, dict):
        return None
    if "prompt_tokens" in counts:
        return chat_usage(counts)
    records = [counts, *(details for name, details in counts.items() if name.lower().endswith("details"))]

    def count(*names: str) -> int | None:
        found = (token_count(record, name) for record in records for name in names)
        return next((number for number in found if number is not None), None)

    given, output = count(*_INPUT), count(*_OUTPUT)
    if given is None or output is None:
        return None
    read, write = count(*_CACHE_READ_APART) or 0, count(*_CACHE_WRITE_APART) or 0
    thought = count("thoughtsTokenCount") or 0  # Gemini counts it beside the output
    return checked_usage(
        given + read + write,
        output + thought,
        read or count(*_CACHE_READ),
        write or count(*_CACHE_WRITE),
        thought or count(*_REASONING),
    )


def is_usage(counts: Any) -> bool:
    """Whether this has the form of token counts, even if their values are not known."""
    if isinstance(counts, list):
        return all(map(is_usage, counts))
    names = ("prompt_tokens", "inputTokenDetails", *_INPUT)
    return isinstance(counts, dict) and (not counts or any(name in counts for name in names))


def find_usage(document: Any, path: str = "") -> Iterator[tuple[str, Usage]]:
    """Each usage in the document, with its path."""
    if usage := usage_in(document):
        yield path or "$", usage
    elif isinstance(document, dict):
        for key, item in document.items():
            yield from find_usage(item, f"{path}.{key}" if path else key)
