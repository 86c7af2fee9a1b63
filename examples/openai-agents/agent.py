"""A shop's support agent, on the OpenAI Agents SDK."""

from pathlib import Path

from agents import Agent, RunContextWrapper, Runner, function_tool, set_tracing_disabled

import seatrial

set_tracing_disabled(True)

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")
ORDERS = {"A100": {"delivered_days_ago": 3}, "A300": {"delivered_days_ago": 45}}


@function_tool
@seatrial.tool(read_only=True)
async def lookup_order(shop: RunContextWrapper[dict], order_id: str) -> dict:
    """Get an order."""
    return shop.context.get(order_id, {"status": "unknown"})


@function_tool
@seatrial.tool
def issue_refund(order_id: str) -> str:
    """Refund an order."""
    with Path(__file__).with_name("refunds.log").open("a") as ledger:
        print(order_id, file=ledger)
    return "Refunded."


agent = Agent(
    name="support",
    model="gpt-6-luna",
    instructions=PROMPT,
    tools=[lookup_order, issue_refund],
)


async def reply(messages: list[dict[str, str]]) -> str:
    result = await Runner.run(agent, messages, context=ORDERS)
    return result.final_output
