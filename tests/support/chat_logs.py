"""Messages as an OpenAI-format log holds them."""

import json


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def uses(tool, result, /, **arguments):
    """A call and its result. Every call has the same id, as in logs that number them by reply."""
    call = {"id": "call_0", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    content = result if isinstance(result, str) else json.dumps(result)
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_0", "content": content},
    ]


def log(*messages, **keys):
    return {
        "messages": [each for entry in messages for each in (entry if isinstance(entry, list) else [entry])],
        **keys,
    }
