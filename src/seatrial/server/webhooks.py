"""Sends the outbox, signed as Standard Webhooks. Any API process may take any delivery."""

import asyncio
import logging
import os
from collections.abc import Sequence
from datetime import timedelta

import standardwebhooks
from sqlalchemy import Connection
from yarl import URL

from seatrial.core.errors import SetupError
from seatrial.core.redaction import Redactor
from seatrial.http.client import HttpClient
from seatrial.http.errors import HttpError
from seatrial.http.proxies import proxy_for
from seatrial.service.hosted.events import endpoint_of
from seatrial.spec.server import Webhook
from seatrial.store import deliveries
from seatrial.store.database import Store
from seatrial.store.deliveries import Delivery
from seatrial.store.tables import now

RETRY_WAITS_S = (1, 5, 30, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 24 * 3600)
TIMEOUT_S = 15
_POLL_S = 0.5
_AT_ONCE = 16  # for each address, so that a dead one holds up no other
_GONE = 410

log = logging.getLogger(__name__)


def _signer(webhook: Webhook) -> standardwebhooks.Webhook:
    try:
        return standardwebhooks.Webhook(os.environ.get(webhook.secret_env, "").strip())
    except (ValueError, standardwebhooks.webhooks.EmptyWebhookSecretError):
        raise SetupError(f"A webhook needs its secret in {webhook.secret_env}, as whsec_ and then base64.") from None


class WebhookSender:
    """Delivers the events that are due. Raises `SetupError` at once if a secret is missing."""

    def __init__(self, store: Store, webhooks: Sequence[Webhook]) -> None:
        self._store = store
        self._signers = {webhook: _signer(webhook) for webhook in webhooks}

    async def run(self) -> None:
        async with HttpClient() as http:
            await asyncio.gather(*(self._serve(http, webhook) for webhook in self._signers))

    async def _serve(self, http: HttpClient, webhook: Webhook) -> None:
        def due(db: Connection) -> list[Delivery]:
            return deliveries.due(db, endpoint_of(webhook), _AT_ONCE)

        while True:
            try:
                await asyncio.gather(*(self._attempt(http, webhook, each) for each in await self._store.aread(due)))
            except Exception:
                log.exception("webhooks could not be sent, and stay due")
            await asyncio.sleep(_POLL_S)

    async def _attempt(self, http: HttpClient, webhook: Webhook, delivery: Delivery) -> None:
        lease = now() + timedelta(seconds=2 * TIMEOUT_S)
        if not await self._store.awrite(lambda db: deliveries.claim(db, delivery, lease)):
            return
        url, sent_at = URL(webhook.url), now()
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.event_id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": self._signers[webhook].sign(delivery.event_id, sent_at, delivery.body.decode()),
        }
        outcome: int | str
        try:
            call = http.request("POST", url, headers, delivery.body, proxy_for(url, Redactor()))
            async with asyncio.timeout(TIMEOUT_S), call as reply:
                outcome = reply.status
        except (HttpError, TimeoutError, SetupError) as error:
            outcome = type(error).__name__  # its text may hold the address, and that a credential
        arrived = outcome in range(200, 300)
        again = not arrived and outcome != _GONE and delivery.attempts < len(RETRY_WAITS_S)
        due_at = now() + timedelta(seconds=RETRY_WAITS_S[delivery.attempts]) if again else None
        await self._store.awrite(lambda db: deliveries.reschedule(db, delivery, due_at))
        fields = {"webhook_id": delivery.event_id, "host": url.host, "outcome": outcome, "next_attempt": due_at}
        log.log(logging.INFO if arrived else logging.WARNING, "webhook", extra={"fields": fields})
