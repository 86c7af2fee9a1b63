"""The error messages for a tool that could run out of Seatrial's reach."""

from seatrial.agents.tool_trust import ACCEPT_TOOL
from seatrial.core.errors import SetupError

_NEITHER = "which is neither wrapped nor declared harmless"
_WRAP = "Put @seatrial.tool on its function, with name={name!r} if that has another name"
_DECLARE = "list it under agent.harmless_tools"
_STOPS = {
    "called": f"the model called {{name}}, {_NEITHER}, so the call was kept from the agent's code. {_WRAP}, "
    f"or {_DECLARE} if it may really run",
    "not_offered": "the model called {name}, which the agent did not offer, so the call was kept from the agent's code",
    "built_in": "the agent offers the provider's own tool {name}, which Seatrial could not stop, so the request was "
    f"not sent. If it may really run, {_DECLARE}",
    "namesake": "the model called {name}, and the code ran a plain function of the same name instead of the wrapped "
    "tool. Wrap that function, or give it another name",
    "namesake_stopped": "the model called {name}, and the code went to a plain function of that name instead of the "
    "wrapped tool, so that function was stopped. Wrap it, or give it another name",
    "unread": f"the agent offers {{name}}, {_NEITHER}, in a model call whose reply Seatrial cannot read, so the "
    f"request was not sent. {_WRAP}, or {_DECLARE} if it may really run",
    "unreadable": f"a model's reply could not be read, and may have called {{name}}, {_NEITHER}. {_WRAP}",
}


def stop_problem(name: str, why: str, *, needs_accepting: bool) -> str:
    """Why a conversation was ended. `needs_accepting` says that only the candidate lets the tool run."""
    if needs_accepting:
        return (
            f"{name} is not wrapped, and only the candidate lets it run, so this gate stopped it. "
            f"To let it run, {_accept(name)}"
        )
    return _STOPS[why].format(name=name)


def lost_wrapping_error(name: str) -> SetupError:
    return SetupError(
        f"The agent has the function of its tool {name} without @seatrial.tool, so a run would really call it. "
        f"Wrap it again. If it is no tool any more, take it out of agent.tools, and {_accept(name)}."
    )


def _accept(name: str) -> str:
    return f'gate with `--accept {ACCEPT_TOOL}{name} --reason "why"`'
