"""A scripted model in OpenAI's two formats, and tool endpoints, on loopback."""

import asyncio
import inspect
import json
import re
import threading
from dataclasses import dataclass, field
from itertools import count

from aiohttp import web

from support import vendor_replies


@dataclass
class Reply:
    """What a script returns. A plain string stands for `Reply(text)`."""

    text: str | None = None
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    finish: str | None = None
    delay: float = 0.0
    token_delay: float = 0.0
    usage: tuple | None = (100, 10)
    status: int = 200
    error: dict | None = None
    headers: dict = field(default_factory=dict)


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def _text(content):
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def _as_chat_message(item):
    if item.get("type") == "function_call_output":
        return {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
    if item.get("type") == "function_call":
        function = {"name": item["name"], "arguments": item["arguments"]}
        return {"role": "assistant", "tool_calls": [{"id": item["call_id"], "function": function}]}
    return item


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        """In the form of Chat Completions, whichever format was sent."""
        if "messages" in self.body:
            return self.body["messages"]
        system = [{"role": "system", "content": text} for text in [self.body.get("instructions")] if text]
        return system + [_as_chat_message(item) for item in self.body["input"] if item.get("type") != "reasoning"]

    def said_by(self, *roles):
        return [_text(message.get("content")) for message in self.messages if message["role"] in roles]

    @property
    def system(self):
        return "\n".join(self.said_by("system", "developer"))

    @property
    def user(self):
        """The latest user message."""
        return self.said_by("user")[-1]

    @property
    def tool_result(self):
        """The result that the model is being asked to go on from, if there is one."""
        return _text(self.messages[-1]["content"]) if self.messages[-1]["role"] == "tool" else None

    @property
    def tools(self):
        return {each["name"]: each for each in (tool.get("function", tool) for tool in self.body.get("tools", ()))}


class ModelServer:
    """`script` maps a `Request` to a `Reply`, and may be async. `tools` maps a name to a function of the arguments."""

    def __init__(self):
        self.script = lambda request: "Hello."
        self.tools = {}
        self.requests = []
        self.tool_calls = []  # (name, arguments) that really arrived
        self.in_flight = self.most_in_flight = 0
        self._ids = count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def repeats(self):
        """How many requests ended in a user turn that an earlier one had."""
        return len(self.requests) - len({request.user for request in self.requests})

    def tool_url(self, name):
        return f"{self.address}/tools/{name}"

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.add_routes(
            [
                web.post("/v1/chat/completions", self._chat),
                web.post("/v1/responses", self._chat),
                web.post("/tools/{name}", self._tool),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.address = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.address}/v1"

    async def _tool(self, http):
        name, arguments = http.match_info["name"], await http.json()
        self.tool_calls.append((name, arguments))
        result = await _resolved(self.tools.get(name, lambda _: {"real": True})(arguments))
        return result if isinstance(result, web.Response) else web.json_response(result)

    async def _chat(self, http):
        request = Request(await http.json(), dict(http.headers))
        self.requests.append(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = await _resolved(self.script(request))
            reply = Reply(reply) if isinstance(reply, str) else reply
            await asyncio.sleep(reply.delay)
            if reply.status != 200:
                error = reply.error or {"message": "scripted failure", "type": "server_error"}
                return web.json_response({"error": error}, status=reply.status, headers=reply.headers)
            if refused := _refusal_of_current_models(request):
                return refused
            if "input" in request.body:
                return self._answer_as_response(request, reply)
            return await self._answer(http, request, reply)
        finally:
            self.in_flight -= 1

    def _answer_as_response(self, request, reply):
        said = vendor_replies.Said(reply.text or "", [(f"call_{next(self._ids)}", *each) for each in reply.calls])
        answer = vendor_replies.answer("openai-responses", said, request.body.get("stream"))
        text = json.dumps(answer.body) if isinstance(answer.body, dict) else b"".join(answer.body).decode()
        text = text.replace('"model": "m"', f'"model": {json.dumps(request.model)}')
        # Frameworks replace a message whose id they have seen.
        text = re.sub(r'"(resp|msg)_1"', rf'"\1_{next(self._ids)}"', text)
        return web.Response(text=text, content_type=answer.kind)

    async def _answer(self, http, request, reply):
        calls = [
            {
                "id": f"call_{next(self._ids)}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for name, given in reply.calls
        ]
        finish = reply.finish or ("tool_calls" if calls else "stop")
        usage = reply.usage and {
            "prompt_tokens": reply.usage[0],
            "completion_tokens": reply.usage[1],
            "total_tokens": sum(reply.usage),
        }
        head = {"id": f"chatcmpl-{next(self._ids)}", "created": 1, "model": request.model}
        if not request.body.get("stream"):
            message = {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)

        async def send(**chunk):
            await response.write(
                f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **chunk})}\n\n".encode()
            )

        text = reply.text or ""
        deltas = [{"role": "assistant"}, *({"content": text[at : at + 12]} for at in range(0, len(text), 12))]
        for delta in [*deltas, *({"tool_calls": [{"index": index, **each}]} for index, each in enumerate(calls))]:
            await send(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
            if reply.token_delay and "content" in delta:
                await asyncio.sleep(reply.token_delay)
        await send(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
        if usage:
            await send(choices=[], usage=usage)
        await response.write(b"data: [DONE]\n\n")
        return response


def _refusal_of_current_models(request):
    """GPT-6 reasons by default, and then takes no tools on Chat Completions."""
    reasons = request.model.startswith("gpt-6") and request.body.get("reasoning_effort") != "none"
    if reasons and request.tools and "messages" in request.body:
        message = "Function tools with reasoning_effort are not supported. Use /v1/responses."
        return web.json_response({"error": {"message": message, "type": "invalid_request_error"}}, status=400)
    return None


async def _resolved(value):
    return await value if inspect.isawaitable(value) else value
