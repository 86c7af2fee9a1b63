"""A shop's support agent, on pydantic-ai."""

from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart

import seatrial

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")


class Order(BaseModel):
    status: str
    delivered_days_ago: int | None = None


Orders = dict[str, Order]
ORDERS = {
    "A100": Order(status="delivered", delivered_days_ago=3),
    "A300": Order(status="delivered", delivered_days_ago=45),
}

agent = Agent("openai-responses:gpt-6-luna", instructions=PROMPT, deps_type=Orders)
agent.instrument = False


@agent.tool
@seatrial.tool(read_only=True)
async def lookup_order(context: RunContext[Orders], order_id: str) -> Order:
    """Get an order."""
    return context.deps.get(order_id, Order(status="unknown"))


@agent.tool_plain
@seatrial.tool
def issue_refund(order_id: str) -> str:
    """Refund an order."""
    with Path(__file__).with_name("refunds.log").open("a") as ledger:
        print(order_id, file=ledger)
    return "Refunded."


async def reply(messages: list[dict[str, str]]) -> str:
    history = [
        ModelResponse([TextPart(each["content"])])
        if each["role"] == "assistant"
        else ModelRequest.user_text_prompt(each["content"])
        for each in messages[:-1]
    ]
    result = await agent.run(messages[-1]["content"], message_history=history, deps=ORDERS)
    return result.output
