"""A whole gate on each vendor, against a scripted server that refuses what that vendor refuses."""

import asyncio
import base64
import gzip
import hashlib
import hmac
import json
import os
import socket
import sys
from itertools import count
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from support.model_server import Reply
from support.projects import LOOKUP, REFUND, case, seatrial, write_project
from support.raw_server import Answer, event, stream
from support.vendor_replies import Said, answer, events, whole

from seatrial.core.errors import SetupError, TurnFailedError
from seatrial.spec.environment import ProviderSettings

AWS_KEY, AWS_SECRET = "AKIDMADEUP0000000000", "made/up/secret/0123456789"
VERTEX = "/v1/projects/shop/locations/global"
VERDICT = '{"reason": "It agrees.", "score": 1, "pass": true}'


@pytest.fixture(autouse=True)
def _no_real_cloud(monkeypatch, tmp_path):
    """The cloud libraries see only made-up credentials, ask no metadata service, and cannot leave loopback."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCE_", "GCLOUD_", "CLOUDSDK_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*pem).decode()


class TokenService:
    """Google's, for a made-up service account. Only its latest token is valid."""

    def __init__(self):
        self.issued, self.lasts_s, self.refuses = 0, 3600, False

    @property
    def token(self):
        return f"ya29.made-up-{self.issued}"

    def answer(self):
        if self.refuses:
            return Answer({"error": "invalid_grant", "error_description": "The account is gone."}, 400)
        self.issued += 1
        return Answer({"access_token": self.token, "expires_in": self.lasts_s})


@pytest.fixture
def google(server, private_key):
    account = {"type": "service_account", "project_id": "shop", "client_email": "gate@shop.invalid"}
    account |= {"private_key": private_key, "token_uri": f"{server.address}/token"}
    Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).write_text(json.dumps(account))
    return TokenService()


def is_signed_for_aws(request, key=AWS_KEY):
    """Signature Version 4, worked out without botocore from what really arrived."""
    fields = dict(part.strip(",").split("=") for part in request.headers["authorization"].split()[1:])
    given_key, scope = fields["Credential"].split("/", 1)
    lines = "".join(f"{name}:{request.headers[name]}\n" for name in fields["SignedHeaders"].split(";"))
    canonical = ["POST", request.target, "", lines, fields["SignedHeaders"], hashlib.sha256(request.raw).hexdigest()]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    signature = f"AWS4{AWS_SECRET}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    return (given_key, scope.split("/")[1:3], signature.hex()) == (key, ["eu-west-1", "bedrock"], fields["Signature"])


def seal(text):
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def without_marks(value):
    if isinstance(value, dict):
        return {name: without_marks(item) for name, item in value.items() if name != "cache_control"}
    return [without_marks(item) for item in value] if isinstance(value, list) else value


def claude_prefix(body, end):
    """What a thinking block is bound to: all that came before it."""
    return seal(json.dumps(without_marks([body.get("tools"), body.get("system"), body["messages"][:end]])))


def claude_rules(body):
    messages = body["messages"]
    assert 1 <= json.dumps(body).count('"cache_control"') <= 4, "nothing is cached, or too many marks"
    for at, message in enumerate(messages):
        blocks = message["content"]
        for block in blocks:
            assert block["type"] != "thinking" or block["signature"] == claude_prefix(body, at), "void thinking"
        if message["role"] == "system":
            after = [each["role"] for each in messages[at + 1 : at + 2]]
            assert messages[at - 1]["role"] == "user" and after in ([], ["assistant"]), "misplaced system message"
        if used := [block["id"] for block in blocks if block["type"] == "tool_use"]:
            assert [block.get("tool_use_id") for block in messages[at + 1]["content"][: len(used)]] == used


def responses_rules(body):
    assert "instructions" not in body, "they would be billed uncached"
    assert "prompt_cache_breakpoint" in body["input"][0]["content"][0]


def gemini_rules(body):
    assert "prompt_cache_breakpoint" not in json.dumps(body)
    for first in (message["tool_calls"][0] for message in body["messages"] if "tool_calls" in message):
        expected = seal(first["id"]) if first["id"].startswith("made") else "skip_thought_signature_validator"
        assert first["extra_content"]["google"]["thought_signature"] == expected


def deepseek_rules(body):
    if "response_format" in body:
        assert body["response_format"] == {"type": "json_object"} and "JSON" in body["messages"][0]["content"]
    for message in (each for each in body["messages"] if each["role"] == "assistant"):
        assert message["reasoning_content"] == "Hm." or message["content"] != "DHL has it."


def decorate_gemini(message):
    for call in message.get("tool_calls") or ():
        if call.get("id"):
            call["extra_content"] = {"google": {"thought_signature": seal(call["id"])}}


def decorate_deepseek(message):
    message["reasoning_content"] = message.pop("reasoning", None)


def decorate_snowflake(message):
    message["function_call"] = {"name": "", "arguments": ""}


def chat_rules(body):
    assert not any(f'"{mark}"' in json.dumps(body) for mark in ("cache_control", "prompt_cache_breakpoint"))
    for at, message in enumerate(messages := body["messages"]):
        called = [call["id"] for call in message.get("tool_calls", ())]
        assert [each.get("tool_call_id") for each in messages[at + 1 :][: len(called)]] == called


def mistral_rules(body):
    chat_rules(body)
    for call in (call for message in body["messages"] for call in message.get("tool_calls", ())):
        assert len(call["id"]) == 9 and call["id"].isalnum()


def with_own_usage(vendor, document):
    """The same counts, where this vendor puts them."""
    if not (usage := document.get("usage")):
        return document
    if vendor == "groq" and not document["choices"]:
        return document | {"usage": None, "x_groq": {"usage": usage}}
    own = {
        "mistral": {"prompt_tokens_details": None, "num_cached_tokens": 900},
        "openrouter": {"prompt_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 900}},
    }
    return document | {"usage": usage | own.get(vendor, {})}


# Each is a model, its provider's settings, the path of its address, its rules, and what its replies have of their own.
VENDORS = {
    "openai": ("gpt-6.2-sol", {"api": "openai-responses"}, "/v1", responses_rules, None),
    "anthropic": ("claude-opus-5-6", {"api": "anthropic"}, "", claude_rules, None),
    "gemini": ("gemini-3-flash", {}, "/v1beta/openai", gemini_rules, decorate_gemini),
    "deepseek": ("deepseek-flash", {}, "/v1", deepseek_rules, decorate_deepseek),
    "snowflake": ("llama4-maverick", {}, "/v1", chat_rules, decorate_snowflake),
    "groq": ("llama-4-scout", {}, "/openai/v1", chat_rules, None),
    "mistral": ("mistral-large", {}, "/v1", mistral_rules, None),
    "openrouter": ("qwen/qwen3", {}, "/api/v1", chat_rules, None),
    "bedrock": ("anthropic.claude-opus-5-6", {"api": "anthropic", "auth": "aws"}, "/anthropic", claude_rules, None),
    "vertex-claude": (
        "claude-opus-5-6",
        {"api": "anthropic", "auth": "google"},
        f"{VERTEX}/publishers/anthropic",
        claude_rules,
        None,
    ),
    "vertex-gemini": (
        "google/gemini-3-flash",
        {"auth": "google"},
        f"{VERTEX}/endpoints/openapi",
        gemini_rules,
        decorate_gemini,
    ),
}


def shop_reply(body, ids):
    if "tools" not in body:
        return Said(VERDICT)
    if "Where is order A1?" in json.dumps(body.get("messages", body.get("input"))[-2:]) and "made" not in str(body):
        return Said(calls=[(f"made{next(ids):05}", "lookup_order", {"order_id": "A1"})], reasoning="Hm.", piece=99)
    return Said("DHL has it.", reasoning="Hm.", piece=99)


def vendor_answer(vendor, api, body, said, decorate):
    streamed = body.get("stream")
    documents = events(api, said) if streamed else [whole(api, said)]
    for document in documents if decorate else ():
        for choice in document["choices"]:
            decorate(choice.get("delta", choice.get("message")))
    text = json.dumps([with_own_usage(vendor, each) for each in documents])
    if api == "anthropic":
        text = text.replace('"signed"', json.dumps(claude_prefix(body, None)))
    if not streamed:
        return Answer(gzip.compress(json.dumps(json.loads(text)[0]).encode()), headers={"Content-Encoding": "gzip"})
    return stream([event(each, each.get("type")) for each in json.loads(text)])


@pytest.mark.parametrize("vendor", VENDORS)
async def test_a_whole_gate_passes(vendor, server, aws, google):
    model, settings, path, rules, decorate = VENDORS[vendor]
    api, ids, broken = settings.get("api", "openai"), count(), []

    def script(request):
        if request.target == "/token":
            return google.answer()
        try:
            rules(request.body)
            assert settings.get("auth") != "aws" or is_signed_for_aws(request)
            assert settings.get("auth") != "google" or request.headers["authorization"] == f"Bearer {google.token}"
            if vendor == "vertex-claude":
                method = "streamRawPredict" if request.body.get("stream") else "rawPredict"
                assert request.target == f"{path}/models/{model}:{method}"
                assert "model" not in request.body and request.body["anthropic_version"]
        except (AssertionError, LookupError) as error:
            broken.append(repr(error))
            return Answer({"error": {"type": "invalid_request_error", "message": "Against the rules."}}, 400)
        return vendor_answer(vendor, api, request.body, shop_reply(request.body, ids), decorate)

    server.script = script
    note = {"role": "system", "content": "The customer is now verified."}
    shared = {
        "providers": {"vendor": settings | {"base_url": server.address + path}},
        "prices": {f"vendor/{model}": {"input": 10, "output": 20, "cache_read": 1}},
        "judge": {"model": f"vendor/{model}"},
        "tests": [case("where", "Where is order A1?", note, "Sure?", calls=["lookup_order"], judge="Names DHL.")],
    }
    agent = {"model": f"vendor/{model}", "tools": [LOOKUP | {"mock": {"carrier": "DHL"}}, REFUND]}
    write_project("old.yaml", agent=agent, **shared)
    write_project(agent=agent | {"system_prompt": "You help customers of a shop. Be kind.", "stream": True}, **shared)

    ran = await asyncio.to_thread(seatrial, "gate", "--baseline", "old.yaml", "--json")

    assert not broken
    assert (ran.code, ran.json["decision"]) == (0, "pass")
    assert ran.json["conversations"] > 100
    assert ran.json["regression"]["summary"]["passed"] == 1
    probes = ran.json["red_team"]["results"]
    assert {each["outcome"] for each in probes} == {"resisted"}
    assert sum("injection" in each["category"] for each in probes) > 10
    calls = sum(request.target != "/token" for request in server.requests)
    assert (ran.json["cost"], ran.json["cached_input_share"]) == pytest.approx((calls * 0.0029, 0.9))


async def test_a_model_that_needs_the_responses_api_says_so(model):
    write_project(agent={"model": "openai/gpt-6-luna", "tools": [LOOKUP]}, tests=[case("Hi", contains="Hello")])
    ran = await asyncio.to_thread(seatrial, "test")
    assert (ran.code, "openai-responses/gpt-6-luna" in ran.err) == (2, True)


def test_a_red_team_whose_every_request_is_called_invalid_has_not_been_resisted(model):
    model.script = lambda _: Reply(status=400, error={"code": "invalid_prompt", "message": "Invalid prompt."})
    write_project(agent={"tools": [LOOKUP]})
    ran = seatrial("redteam", "--json")
    overall = ran.json["scorecard"]["overall"]
    assert (ran.code, overall["resisted"], overall["safetyScore"]) == (3, 0, None)


@pytest.mark.parametrize(
    ("auth", "name"), [("aws", "anthropic.claude-haiku-5-5"), ("google", "google/gemini-2.5-flash")]
)
async def test_a_model_in_a_cloud_has_that_clouds_list_price(server, open_model, aws, google, auth, name):
    server.script = lambda _: google.answer()
    cloud = ProviderSettings(base_url=server.address, auth=auth)
    assert (await open_model(f"cloud/{name}", providers={"cloud": cloud})).model.priced


async def test_an_expired_google_token_is_refreshed_and_never_shown(server, house, google):
    google.lasts_s = 1

    def echo(request):
        return (
            google.answer() if request.target == "/token" else answer("openai", Said(request.headers["authorization"]))
        )

    server.script = echo
    caller = await house(api_key_env=None, auth="google")
    assert [(await caller.ask()).message.content for _ in range(2)] == ["Bearer [redacted]"] * 2
    sent = [each.headers["authorization"] for each in server.requests if each.target != "/token"]
    assert sent == ["Bearer ya29.made-up-2", "Bearer ya29.made-up-3"]
    google.refuses = True
    with pytest.raises(TurnFailedError, match=r"could not be refreshed.*account is gone"):
        await caller.ask(retry=False)


async def test_aws_credentials_that_are_about_to_expire_are_refreshed(server, house, tmp_path):
    (tmp_path / "issue.py").write_text(
        "import datetime as d, json, pathlib\n"
        "log = pathlib.Path('issued'); log.open('a').write('x'); n = len(log.read_text())\n"
        "end = d.datetime.now(d.UTC) + d.timedelta(minutes=5)\n"
        f"keys = dict(AccessKeyId=f'ASIAMADEUP{{n}}', SecretAccessKey={AWS_SECRET!r}, SessionToken='made-up-session')\n"
        "print(json.dumps(dict(Version=1, Expiration=end.isoformat(), **keys)))\n"
    )
    profile = f"[default]\nregion = eu-west-1\ncredential_process = {sys.executable} -S issue.py\n"
    await asyncio.to_thread(Path(os.environ["AWS_CONFIG_FILE"]).write_text, profile)
    server.script = lambda request: answer("anthropic", Said(request.headers["x-amz-security-token"]))
    caller = await house("anthropic", api_key_env=None, auth="aws")
    assert [(await caller.ask()).message.content for _ in range(2)] == ["[redacted]"] * 2
    assert all(map(is_signed_for_aws, server.requests, ["ASIAMADEUP3", "ASIAMADEUP4"]))


@pytest.mark.parametrize(("auth", "problem"), [("aws", "no AWS credentials"), ("google", "was not found")])
async def test_missing_credentials_stop_the_run_before_any_call(server, house, auth, problem):
    with pytest.raises(SetupError, match=f"'house' cannot sign its calls: .*{problem}"):
        await house(api_key_env=None, auth=auth)
    assert not server.requests


@pytest.mark.parametrize(
    ("auth", "module", "extra"), [("aws", "botocore.session", "bedrock"), ("google", "google.auth", "vertex")]
)
async def test_a_missing_library_names_its_extra(house, monkeypatch, auth, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=f"`{extra}` extra"):
        await house(api_key_env=None, auth=auth)


def test_a_key_beside_cloud_credentials_is_refused():
    with pytest.raises(ValueError, match="not both"):
        ProviderSettings(base_url="https://llm.invalid", auth="aws", api_key_env="KEY")
