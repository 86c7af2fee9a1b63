"""A shop's support agent, on LangGraph."""

import os
from pathlib import Path

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import seatrial

os.environ["LANGSMITH_TRACING"] = "false"

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")
ORDERS = {"A100": {"delivered_days_ago": 3}, "A300": {"delivered_days_ago": 45}}


@tool
@seatrial.tool(read_only=True)
def lookup_order(order_id: str, config: RunnableConfig) -> dict:
    """Get an order."""
    return config["configurable"]["orders"].get(order_id, {"status": "unknown"})


@tool
@seatrial.tool
def issue_refund(order_id: str) -> str:
    """Refund an order."""
    with Path(__file__).with_name("refunds.log").open("a") as ledger:
        print(order_id, file=ledger)
    return "Refunded."


TOOLS = [lookup_order, issue_refund]
model = ChatOpenAI(model="gpt-6-luna", use_responses_api=True).bind_tools(TOOLS)


def think(state: MessagesState) -> dict[str, list[BaseMessage]]:
    return {"messages": [model.invoke([SystemMessage(PROMPT), *state["messages"]])]}


graph = (
    StateGraph(MessagesState)
    .add_node("think", think)
    .add_node("tools", ToolNode(TOOLS))
    .add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)


def reply(messages: list[dict[str, str]]) -> str:
    state = graph.invoke({"messages": messages}, {"configurable": {"orders": ORDERS}})
    return state["messages"][-1].text
