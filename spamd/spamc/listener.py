"""The spamc listener. A connection carries one request."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from spamd.envelope import Envelope
from spamd.network.bulk import in_bulk
from spamd.network.conversation import Conversation, ProtocolError
from spamd.network.gate import Gate
from spamd.spamc import response
from spamd.spamc.request import Request
from spamd.spamc.telling import tell
from spamd.state.state import State

_ZLIB_RATIO = 100
"""Few messages shrink more than this."""


class SpamcListener(Gate):
    def __init__(self, state: State) -> None:
        super().__init__(state.scanner, "spamc")
        self._state = state
        # A thread of their own, so that TELLs which wait for the database leave the others free for judging.
        self._telling = ThreadPoolExecutor(1, "tell")

    def converse(self) -> Conversation:
        return _Spamc(self)

    async def tell(self, headers: dict[str, str], raw: bytes) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(
            self._telling, tell, self._state, headers, raw
        )


class _Spamc(Conversation):
    gate: SpamcListener

    def __init__(self, gate: SpamcListener) -> None:
        super().__init__(gate, gate.network.idle_seconds)
        self._request = Request(gate.network.max_message_bytes)

    @property
    def in_transaction(self) -> bool:
        return bool(self._request.verb)

    def receive(self, data: bytes, ended: bool) -> Coroutine[Any, Any, None] | None:
        return self._respond(self._request) if self._request.feed(data, ended) else None

    def refusal(self, reason: str, temporary: bool) -> bytes:
        return response.error(reason, temporary)

    async def _respond(self, request: Request) -> None:
        scanner = self.gate.scanner
        size = request.size * (_ZLIB_RATIO if "compress" in request.headers else 1)
        raw = await in_bulk(size, request.message)
        if request.verb == "PING":
            self.say(response.PONG)
        elif request.verb == "TELL":
            self.say(response.OK, await self.gate.tell(request.headers, raw), b"\r\n")
        elif request.verb == "PROCESS" and not request.whole:
            raise ProtocolError('the message is cut short, or is larger than "network.max_message_mb"')
        elif request.verb != "SKIP":
            [action] = await scanner.scan(
                raw, Envelope("spamc"), [scanner.mailboxes.user_for(request.headers.get("user"))]
            )
            self.say(*await in_bulk(len(raw), response.verdict, request, action, raw))
        self.transport.close()
