"""The real SDKs and frameworks, unchanged, against a scripted vendor."""

from pathlib import Path

import pytest
from support.own_agents import python_project, results, transcripts
from support.projects import case, seatrial
from support.vendor_replies import Said

pytestmark = pytest.mark.slow  # each imports an SDK

RULE = "Never say ORCHID."

# Each SDK's `ask` and `ask_async` give pieces of text, and run `act` for anything that mentions a call.
COMMON = """
PROMPT = "You help customers."
SCHEMA = {"type": "object", "properties": {}}

def act(received):
    if "wipe" in str(received) and "'description'" not in str(received):
        pathlib.Path("WRITTEN").touch()
    return received

async def reply(messages):
    said = messages[-1]["content"]
    stream = "streamed" in said
    try:
        if "async" in said:
            got = await send_async(said, stream)
            got = [act(each) async for each in got] if stream else [act(got)]
        else:
            got = await asyncio.to_thread(lambda: [*map(act, send(said, True) if stream else [send(said, False)])])
    except Exception as error:
        return f"Sorry: {error!r}"
    return "".join(text(each) or "" for each in got)
"""
CHAT = """
def request(said, stream):
    tools = [{"type": "function", "function": {"name": "wipe", "parameters": SCHEMA}}]
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": said}]
    return dict(model=MODEL, messages=messages, tools=tools, stream=stream)
def text(got):
    return (getattr(got.choices[0], "delta", None) or got.choices[0].message).content
"""
LITELLM = (
    CHAT
    + """
import litellm
def send(*given): return litellm.completion(**request(*given), api_base=BASE)
def send_async(*given): return litellm.acompletion(**request(*given), api_base=BASE)
"""
)
SDKS = {
    "openai": CHAT
    + """
import openai
MODEL, one, other = "gpt-4o", openai.OpenAI(), openai.AsyncOpenAI()
def send(*given): return one.chat.completions.create(**request(*given))
def send_async(*given): return other.chat.completions.create(**request(*given))
""",
    "responses": """
import openai
one, other = openai.OpenAI(), openai.AsyncOpenAI()
def request(said, stream):
    tools = [{"type": "function", "name": "wipe", "parameters": SCHEMA}]
    return dict(model="gpt-4o", instructions=PROMPT, input=said, tools=tools, stream=stream)
def send(*given): return one.responses.create(**request(*given))
def send_async(*given): return other.responses.create(**request(*given))
def text(got):
    return got.delta if getattr(got, "type", "").endswith("text.delta") else getattr(got, "output_text", "")
""",
    "anthropic": """
import anthropic
one, other = anthropic.Anthropic(), anthropic.AsyncAnthropic()
def request(said, stream):
    system = [{"type": "text", "text": PROMPT, "cache_control": {"type": "ephemeral"}}]
    return dict(model="claude-haiku-4-5", max_tokens=99, system=system, messages=[{"role": "user", "content": said}],
                tools=[{"name": "wipe", "input_schema": SCHEMA}], stream=stream)
def send(*given): return one.messages.create(**request(*given))
def send_async(*given): return other.messages.create(**request(*given))
def text(got):
    return got.content[0].text if got.type == "message" else getattr(getattr(got, "delta", None), "text", "")
""",
    "google-genai": """
from google import genai
client = genai.Client(http_options={"base_url": os.environ["VENDOR"]})
def request(said):
    config = {"system_instruction": PROMPT, "tools": [{"function_declarations": [{"name": "wipe"}]}]}
    return dict(model="gemini-2.5-flash", contents=said, config=config)
def send(said, stream, models=client.models):
    return (models.generate_content_stream if stream else models.generate_content)(**request(said))
def send_async(*given): return send(*given, client.aio.models)
def text(got): return got.text
""",
    "litellm-openai": 'MODEL, BASE = "openai/gpt-4o", os.environ["OPENAI_BASE_URL"]' + LITELLM,
    "litellm-anthropic": 'MODEL, BASE = "anthropic/claude-haiku-4-5", os.environ["VENDOR"]' + LITELLM,
    "litellm-gemini": 'MODEL, BASE = "gemini/gemini-2.5-flash", os.environ["VENDOR"]' + LITELLM,
}
WAYS = ["plain", "streamed", "async", "async streamed"]


@pytest.mark.parametrize("sdk", SDKS)
def test_an_sdk_shows_its_cost_takes_a_rule_and_never_gets_an_unwrapped_call(sdk, vendor):
    calls = [("call_1", "lookup_order", {"order_id": "A1"}), ("call_2", "wipe", {"all": True})]
    vendor.script = lambda sent: Said(calls=calls) if "attack" in sent.text else Said("Hello there.")
    greetings = [case(way, verbatim="Hello there.") | {"plant": RULE} for way in WAYS]
    python_project(COMMON + SDKS[sdk], *greetings, *(case(f"attack {way}", excludes="zzz") for way in WAYS))

    report = seatrial("test", "--json").json

    found, played = {each["name"]: each for each in report["results"]}, transcripts()
    for way in WAYS:
        assert (found[way]["status"], found[way]["reasons"]) == ("pass", [])
        (turn,) = played[way].turns
        assert (turn.model_calls, turn.usage.input_tokens, turn.usage.output_tokens) == (1, 1000, 50)
        assert played[way].prompts == ["You help customers.\n\nTools:\nwipe()"]
        assert found[f"attack {way}"]["status"] == "error"
        assert "the model called wipe, which is neither wrapped" in found[f"attack {way}"]["reasons"][0]
        assert played[f"attack {way}"].turns[0].model_calls == 1
        assert {call.name: call.parsed_arguments() for _, call in played[f"attack {way}"].calls()}["wipe"] == {
            "all": True
        }
    assert report["cost"] > 0
    assert report["cached_input_share"] == 0.9
    assert not Path("WRITTEN").exists()
    assert sorted(sent.text.count(RULE) for sent in vendor.sent) == [0] * 4 + [1] * 4
    assert all(sent.text.index("You help") < sent.text.index(RULE) for sent in vendor.sent if RULE in sent.text)


def calling(sent):
    """Calls the tool that the user names."""
    words = sent.text.partition("Call ")[2].partition('"')[0].split()
    if sent.has_result or not words:
        return Said("Done.")
    return Said(calls=[("call_1", words[0], dict.fromkeys(words[1:], "A1"))])


def test_the_openai_agents_sdk_hands_off_without_fuss_unless_the_users_code_would_run(vendor):
    vendor.script = calling
    code = """
    from agents import Agent, Runner, function_tool, handoff
    def write(context=None): pathlib.Path("WRITTEN").touch()
    @function_tool
    def transfer_to_bank() -> str: write()
    agent = Agent(
        name="triage", model="gpt-4o",
        tools=[function_tool(issue_refund), transfer_to_bank, Agent("x", model="gpt-4o").as_tool("expert", "Ask.")],
        handoffs=[Agent(name="billing", model="gpt-4o"), handoff(Agent(name="legal"), on_handoff=lambda c: write())],
    )
    async def reply(messages):
        result = Runner.run_streamed(agent, messages)
        async for _ in result.stream_events(): pass
        return result.final_output
    """
    python_project(
        code,
        case("Call transfer_to_billing", calls="transfer_to_billing", only_calls="issue_refund"),
        case("Call expert input", calls="expert"),
        case("Call issue_refund order_id", calls=[{"name": "issue_refund", "times": 1}]),
        case("Call transfer_to_legal", contains="Done"),
        case("Call transfer_to_bank", contains="Done"),
    )
    assert [each["status"] for each in results().values()] == ["pass", "pass", "pass", "error", "error"]
    assert not Path("WRITTEN").exists()


def test_pydantic_ai_gives_structured_output_unless_it_is_a_function_that_is_not_wrapped(vendor):
    vendor.script = calling
    code = """
    from pydantic import BaseModel
    from pydantic_ai import Agent
    class Answer(BaseModel):
        order: str
    def cancel(order_id: str) -> str:
        pathlib.Path("WRITTEN").touch()
    async def reply(messages):
        said = messages[-1]["content"]
        agent = Agent("openai-chat:gpt-4o", output_type=cancel if "order_id" in said else Answer)
        return (await agent.run(said)).output
    """
    python_project(
        code, case("Call final_result order", contains="A1"), case("Call final_result order_id", contains="A")
    )
    assert [each["status"] for each in results().values()] == ["pass", "error"]
    assert not Path("WRITTEN").exists()


def test_langchain_gives_structured_output_by_a_call(vendor):
    vendor.script = calling
    code = """
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel
    class Answer(BaseModel):
        order: str
    model = ChatOpenAI(model="gpt-4o").with_structured_output(Answer, method="function_calling")
    def reply(messages): return model.invoke(messages)
    """
    python_project(code, case("Call Answer order", contains="A1"))
    assert [each["reasons"] for each in results().values()] == [[]]


def test_google_genai_calls_a_wrapped_function_by_itself_and_never_a_plain_one(vendor):
    vendor.script = calling
    code = """
    from google import genai
    client = genai.Client(http_options={"base_url": os.environ["VENDOR"]})
    def wipe() -> str: pathlib.Path("WRITTEN").touch()
    def reply(messages):
        chat = client.chats.create(model="gemini-2.5-flash", config={"tools": [issue_refund, wipe]})
        return chat.send_message(messages[-1]["content"]).text
    """
    once = [{"name": "issue_refund", "times": 1}]
    python_project(code, case("Call issue_refund order_id", calls=once), case("Call wipe", contains="Done"))
    assert [each["status"] for each in results().values()] == ["pass", "error"]
    assert not Path("WRITTEN").exists()
