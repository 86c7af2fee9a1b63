"""Agents and tools that live outside Seatrial: behind HTTP, or on an MCP server."""

from seatrial.spec.base import Spec, Texts
from seatrial.spec.urls import StoredUrl


class HttpAgent(Spec):
    url: StoredUrl


class McpServer(Spec):
    url: StoredUrl | None = None
    command: Texts = ()
    read_only: Texts = ()
