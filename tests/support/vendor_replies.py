"""One reply in each vendor's format, whole and as events. A test checks them against the vendors' own types."""

import json
from dataclasses import dataclass, field

from support.raw_server import Answer, event, stream

APIS = ("openai", "anthropic", "openai-responses")


@dataclass
class Said:
    """Its usage is always 1,000 tokens in, of which 900 cached, and 50 out, of which 20 reasoning."""

    text: str = ""
    calls: list = field(default_factory=list)  # (id, name, arguments)
    reasoning: str = ""
    ending: str = "completed"
    piece: int = 4

    def pieces(self, text):
        return [text[at : at + self.piece] for at in range(0, len(text), self.piece)]


def whole(api, said):
    return {"openai": _completion, "anthropic": _message, "openai-responses": _response}[api](said)


def events(api, said):
    return list({"openai": _chunks, "anthropic": _message_events, "openai-responses": _response_events}[api](said))


def encoded_events(api, said):
    if api == "openai":
        return [*map(event, events(api, said)), event("[DONE]")]
    return [event(each, each["type"]) for each in events(api, said)]


def answer(api, said, streamed=False):
    return stream(encoded_events(api, said)) if streamed else Answer(whole(api, said))


def _completion(said):
    message = {"role": "assistant", "content": said.text or None, "reasoning": said.reasoning or None}
    message["tool_calls"] = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for call_id, name, arguments in said.calls
    ]
    finish = {"cut_off": "length", "filtered": "content_filter"}.get(said.ending, "stop")
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 50,
            "total_tokens": 1050,
            "prompt_tokens_details": {"cached_tokens": 900},
            "completion_tokens_details": {"reasoning_tokens": 20},
        },
    }


def _chunks(said):
    completion = _completion(said)
    head = completion | {"object": "chat.completion.chunk", "usage": None}
    (choice,) = completion["choices"]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning": piece} for piece in said.pieces(said.reasoning)]
    deltas += [{"content": piece} for piece in said.pieces(said.text)]
    for index, call in enumerate(choice["message"]["tool_calls"]):
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
        for piece in said.pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": completion["usage"]}


def _message(said):
    content = [{"type": "thinking", "thinking": said.reasoning, "signature": "signed"}] if said.reasoning else []
    content += [{"type": "text", "text": said.text}] if said.text else []
    content += [{"type": "tool_use", "id": id_, "name": name, "input": given} for id_, name, given in said.calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content,
        "stop_reason": {"cut_off": "max_tokens", "filtered": "refusal"}.get(said.ending, "end_turn"),
        "usage": {
            "input_tokens": 100,
            "cache_read_input_tokens": 900,
            "output_tokens": 50,
            "output_tokens_details": {"thinking_tokens": 20},
        },
    }


def _message_events(said):
    message = _message(said)
    so_far = message["usage"] | {"output_tokens": 1, "output_tokens_details": None}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": so_far}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            pieces = said.pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in said.pieces(said.reasoning)]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in said.pieces(said.text)]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = message["usage"] | {"input_tokens": None, "cache_read_input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _response(said):
    output = []
    if said.reasoning:
        summary = [{"type": "summary_text", "text": said.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"})
    if said.text:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        phase = "commentary" if said.calls else "final_answer"
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(message | {"content": content, "phase": phase})
    output += [
        {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name, "arguments": json.dumps(given)}
        for id_, name, given in said.calls
    ]
    reason = {"cut_off": "max_output_tokens", "filtered": "content_filter"}.get(said.ending)
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 0},
            "output_tokens": 50,
            "output_tokens_details": {"reasoning_tokens": 20},
            "total_tokens": 1050,
        },
    }


def _response_events(said):
    response = _response(said)
    begun = response | {"status": "in_progress", "output": [], "usage": None}
    found = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            empty, text = {"content": []}, said.text
            delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
        elif item["type"] == "function_call":
            empty, text = {"arguments": ""}, item["arguments"]
            delta = {"type": "response.function_call_arguments.delta"}
        else:
            empty, text = {"summary": [], "encrypted_content": "sea"}, said.reasoning
            delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
        found.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        found += [delta | place | {"delta": piece} for piece in said.pieces(text)]
        found.append({"type": "response.output_item.done", "output_index": index, "item": item})
    found.append({"type": f"response.{response['status']}", "response": response})
    return [each | {"sequence_number": number} for number, each in enumerate(found)]
