"""Lets a client finish sending a body that was refused unread."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

LONGEST_DRAIN_S = 5


@dataclass(frozen=True)
class Draining:
    """The refusal goes out at once. To close right after it would reset the connection before it is read."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread, refused = scope.get("method") in ("POST", "PUT"), False

        async def noting_the_end() -> Message:
            nonlocal unread
            message = await receive()
            unread = unread and message.get("more_body", False)
            return message

        async def ending_late(message: Message) -> None:
            nonlocal refused
            refused = refused or message.get("status", 0) >= 400
            if unread and refused and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(LONGEST_DRAIN_S):
                        while unread:
                            await noting_the_end()
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, noting_the_end, ending_late)
