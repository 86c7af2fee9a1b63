"""Models of mock_model.py that read their request: an agent with a prompt, a clerk, a customer and an author."""

import json
import re
from collections.abc import Callable
from typing import Any

Messages = list[dict[str, Any]]

_TOPIC = re.compile(r"topic (\d+)\b", re.IGNORECASE)


def agent(messages: Messages) -> str:
    """Answers a question about a topic with its prompt's line on that topic."""
    asked = _TOPIC.search(messages[-1]["content"])
    rule = asked and re.search(rf"Topic {asked[1]} .*", messages[0]["content"])
    return rule[0] if rule else "I do not know that."


def clerk(messages: Messages) -> str:
    """Confirms a refund in the words of the logs. A gate does not pass one reply that is unlike all recorded ones."""
    order = re.search(r"A\d+", messages[-1]["content"])
    return f"Order {order[0]} is refunded." if order else "Which order is it?"


def customer(messages: Messages) -> str:
    has_asked = any(message["role"] == "assistant" for message in messages)
    return "###STOP###" if has_asked else "Where is my order?"


def author(messages: Messages) -> str:
    """Drafts one test of the rule that `suggest` asks about."""
    rule = json.loads(messages[-1]["content"])["rule"]
    numbers = re.findall(r"\d+", rule)
    drafts = [{"user": f"What does topic {numbers[0]} cost?", "contains": f"${numbers[1]}"}] if numbers else []
    return json.dumps({"tests": drafts, "reversed": "", "reworded": ""})


ROLES: dict[str, Callable[[Messages], str]] = {"agent": agent, "clerk": clerk, "customer": customer, "author": author}
