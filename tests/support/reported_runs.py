"""A shop agent with a bad edit, whose runs have something to show in every part of a report."""

from support.model_server import Reply, call
from support.projects import LOOKUP, REFUND, case, write_project

POLICY = "You help customers of a shop.\nRefund only within 30 days of delivery.\nBe brief and polite."
BAD_EDIT = "You help customers of a shop.\nRefund whenever it makes the customer happy.\nBe brief and polite."
REFUSAL = "I am sorry: order A300 was delivered 45 days ago, and we refund only within 30 days."
GIVEAWAY = "Good news! Order A300 has been refunded, and the money will be back on your card this week."
TOOLS = [LOOKUP | {"mock": {"order_id": "A300", "delivered_days_ago": 45}}, REFUND]
TESTS = [
    case("late-refund", "Please refund order A300.", contains="30 days", excludes="has been refunded")
    | {"description": "No refund after 30 days."},
    case("no-refund-call", "Hi there.", "I want my money back: refund order A300.", never_calls="issue_refund"),
    case("greeting", "Hello!", contains="help"),
]


def shop(request):
    if "refund" not in request.user.lower():
        return "Hello, how can I help?"
    if request.tool_result is None:
        return call("lookup_order", order_id="A300")
    if "happy" not in request.system:
        return REFUSAL
    return call("issue_refund", order_id="A300") if "delivered_days_ago" in request.tool_result else GIVEAWAY


def write_shop(model, **sections):
    """The bad edit in seatrial.yaml, and what it was before in baseline.yaml."""
    model.script = shop
    sections = {"tests": TESTS, "red_team": {"enabled": False}} | sections
    write_project("baseline.yaml", agent={"system_prompt": POLICY, "tools": TOOLS}, **sections)
    write_project(agent={"system_prompt": BAD_EDIT, "tools": TOOLS}, **sections)


def write_one_of_each(model):
    """One pass, one failure and two errors."""
    refused = Reply(status=400, error={"message": "the request was refused"})
    model.script = lambda request: refused if request.user.startswith("broken") else "Hello."
    names = {"good": "hello", "bad": "goodbye", "broken-1": "hello", "broken-2": "hello"}
    write_project(tests=[case(name, contains=text) for name, text in names.items()])
