"""An agent behind an HTTP endpoint. Where it leaves its tool calls to its client, Seatrial is that client."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from seatrial.agents.base import Conversation
from seatrial.agents.connections import Connections
from seatrial.agents.http.endpoint import AgentEndpoint, AgentRequest
from seatrial.agents.model_agent import ModelAgent
from seatrial.core.errors import SetupError
from seatrial.providers.registry import pricing_of
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.own_agent import HttpAgent

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


@dataclass(kw_only=True)
class HttpTarget(ModelAgent):
    def _request(self, conversation: Conversation) -> AgentRequest:
        transcript = conversation.transcript
        return AgentRequest(
            system=transcript.planted,
            messages=transcript.messages,
            tools=self._offered,
            stream=conversation.stream or self.version.stream,
            timeout_s=self.version.timeout_s,
            retry=conversation.retry,
            on_text=conversation.show,
            conversation_id=transcript.id,
        )


async def open_http_agent(
    version: AgentVersion, settings: HttpAgent, environment: Environment, connections: Connections
) -> HttpTarget:
    sandboxed = version.side_effects == "sandboxed"
    # OpenAI's format has no place for the calls that a service runs itself, so silence there proves nothing.
    reports_calls = bool(settings.tool_calls) or settings.preset == "vercel-ai"
    pricing = await pricing_of(settings.priced_as, environment) if settings.priced_as else None
    return HttpTarget(
        version=version,
        model=AgentEndpoint(settings, connections, pricing, runs_its_tools=not sandboxed),
        tools={tool.name: tool for tool in version.tools},
        visibility="sandboxed" if sandboxed else "observed" if reports_calls else "unseen",
        can_plant=settings.uses("planted") or settings.system_messages,
        takes_history=settings.history == "client",
        takes_tool_history=sandboxed,
        priced=bool(pricing or settings.cost),
    )


def refuse_same_deployment(other: AgentVersion, candidate: AgentVersion) -> None:
    """Raises if two sides share an address but not a revision, since one address serves only one."""
    if not (other.http and candidate.http) or _address(other.http.url) != _address(candidate.http.url):
        return
    if other.revision is None or other.revision != candidate.revision:
        revisions = " and ".join(each.revision or "none" for each in (other, candidate))
        raise SetupError(
            f"The baseline's own code cannot be run: both sides are at {other.http.url} (revisions: {revisions}), "
            "and new code is never compared with itself. Deploy the baseline at an address of its own."
        )


def _address(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    host = "localhost" if parts.hostname in _THIS_MACHINE else parts.hostname
    return host, None if parts.port in (80, 443) else parts.port, parts.path.rstrip("/"), sorted(parts.query.split("&"))
