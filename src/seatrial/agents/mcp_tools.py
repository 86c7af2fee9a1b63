"""Tools from MCP servers. What a server says about their side effects is not trusted."""

import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrial.agents.connections import Connections
from seatrial.agents.declared_tools import as_declared, refuse_misspelt
from seatrial.agents.secrets import ScrubbedStderr
from seatrial.agents.tool_trust import FoundTool
from seatrial.core.errors import SetupError, first_cause, missing_extra
from seatrial.core.fields import CREDENTIAL_NAME
from seatrial.core.redaction import Redactor
from seatrial.sandbox.executors import LARGEST_RESULT_MB, Executor, ToolResult, ToolUnreachableError, credentials_from
from seatrial.spec.agent import AgentVersion
from seatrial.spec.own_agent import McpServer

if TYPE_CHECKING:
    import mcp

_SECONDS_TO_CONNECT = 60
_MOST_TOOLS = 1000
_INVALID_ARGUMENTS = -32602


async def connect_servers(
    version: AgentVersion, root: Path, folder: Path, connections: Connections
) -> list[tuple[FoundTool, Executor]]:
    """Opens the version's MCP servers, and returns each of their tools with what calls it.

    They start in `folder`, which is the project's `root` or a copy of it.
    """
    declared = {tool.name: tool for tool in version.tools}
    found: dict[str, tuple[FoundTool, Executor]] = {}
    for settings in version.mcp:
        server = _Server(_in_folder(settings, root, folder), folder, connections.redactor)
        connections.stack.push_async_callback(server.close)
        offered = {tool.name: tool for tool in await server.open()}
        taken = server.matching("only", settings.only, list(offered)) if settings.only else list(offered)
        reads = server.matching("read_only", settings.read_only, taken)
        for name in taken:
            if name in found or (name in declared and declared[name].url):
                raise SetupError(f"The agent has two tools named {name}. Leave one out with agent.mcp.only.")
            listed = offered[name]
            own = {"description": listed.description or "", "parameters": listed.input_schema}
            tool = as_declared({"name": name, "read_only": name in reads, **own}, declared.get(name))
            found[name] = FoundTool(tool, _address(settings, name)), server.executor(name)
    refuse_misspelt(version.tools, found)
    return list(found.values())


def _in_folder(settings: McpServer, root: Path, folder: Path) -> McpServer:
    """The same server, whose arguments name the files of `folder` where they gave full paths into `root`."""
    arguments = (word.replace(f"{root}{os.sep}", f"{folder}{os.sep}") for word in settings.command[1:])
    return settings.model_copy(update={"command": (*settings.command[:1], *arguments)})


def _address(settings: McpServer, tool: str) -> str:
    return f"{settings.model_dump_json(exclude={'only', 'read_only'})} {tool}"


class _Server:
    """The connection to one server. One task holds it, since the SDK must be left in the task that entered it."""

    def __init__(self, settings: McpServer, root: Path, redactor: Redactor) -> None:
        self._settings, self._root, self._redactor = settings, root, redactor
        self._name = f"The MCP server {settings.url or ' '.join(settings.command)}"
        self._holder: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._client: mcp.Client | None = None

    async def open(self) -> "list[mcp.types.Tool]":
        listed: asyncio.Future[list[mcp.types.Tool]] = asyncio.get_running_loop().create_future()
        holder = self._holder = asyncio.create_task(self._hold(listed))
        either: list[asyncio.Future[Any]] = [listed, holder]
        await asyncio.wait(either, timeout=_SECONDS_TO_CONNECT, return_when=asyncio.FIRST_COMPLETED)
        if listed.done():
            return listed.result()
        if not holder.done():
            raise SetupError(f"{self._name} did not list its tools within {_SECONDS_TO_CONNECT} s.")
        error = first_cause(holder.exception() or ConnectionError("it closed the connection"))
        if isinstance(error, SetupError):
            raise error
        raise SetupError(f"{self._name} cannot be used: {self._describe(error)}")

    async def close(self) -> None:
        if self._holder:
            self._closing.set()
            if self._client is None:
                self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)

    def matching(self, setting: str, patterns: Sequence[str], names: list[str]) -> list[str]:
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise SetupError(f"{self._name} has no tool {pattern!r}, for `{setting}`. It has: {', '.join(names)}.")
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]

    def executor(self, name: str) -> Executor:
        async def call(arguments: dict[str, Any]) -> ToolResult:
            from mcp.shared.exceptions import MCPError

            if self._client is None:
                raise ToolUnreachableError("its MCP server is gone")
            try:
                result = await self._client.call_tool(name, arguments)
            except Exception as error:
                if isinstance(error, MCPError) and error.code == _INVALID_ARGUMENTS:
                    return ToolResult.failure(self._describe(error))
                raise ToolUnreachableError(f"its MCP server gave no result ({self._describe(error)})") from None
            text = "\n".join(map(_block_text, result.content)) or ToolResult.of(result.structured_content).content
            if len(text) > LARGEST_RESULT_MB << 20:
                raise ToolUnreachableError(f"its result is larger than {LARGEST_RESULT_MB} MB")
            return ToolResult(text, result.is_error)

        return call

    async def _hold(self, listed: "asyncio.Future[list[mcp.types.Tool]]") -> None:
        try:
            from mcp import Client
        except ImportError:
            raise missing_extra("A tool from an MCP server", "mcp") from None
        # Its failures come to us as exceptions too. Without a handler they would also be printed, unredacted.
        logging.getLogger("mcp").addHandler(logging.NullHandler())
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(Client(await self._transport(stack)))
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor and len(tools) <= _MOST_TOOLS:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            if len(tools) > _MOST_TOOLS:
                raise SetupError(f"{self._name} has more than the limit of {_MOST_TOOLS:,} tools.")
            try:
                self._client = client
                listed.set_result(tools)
                await self._closing.wait()
            finally:
                self._client = None

    async def _transport(self, stack: AsyncExitStack) -> Any:
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client
        from mcp.shared._httpx_utils import create_mcp_http_client

        settings = self._settings
        if settings.url:
            headers = credentials_from(settings.headers_env, self._redactor, self._name)
            http = await stack.enter_async_context(create_mcp_http_client(headers=headers))
            return streamable_http_client(settings.url, http_client=http, keep_open_on_network_error=True)
        for name in settings.pass_env:
            if name not in os.environ:
                raise SetupError(f"{self._name} needs the environment variable {name}.")
            if CREDENTIAL_NAME.search(name):
                self._redactor.add(os.environ[name])
        program, *arguments = settings.command
        variables = {name: os.environ[name] for name in settings.pass_env}
        parameters = StdioServerParameters(command=program, args=arguments, env=variables, cwd=self._root)
        return stdio_client(parameters, stack.enter_context(closing(ScrubbedStderr(self._redactor))).file)

    def _describe(self, error: BaseException) -> str:
        error = first_cause(error)
        return self._redactor.one_line(str(error) or type(error).__name__)


def _block_text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return text if isinstance(text, str) else f"[{block.type} {getattr(block, 'uri', 'left out')}]"
