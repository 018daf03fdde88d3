"""The spamc listener. A connection carries one request."""

from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from spamd.lesson import SITE
from spamd.mail.message import Message
from spamd.network.connection import ClientConnection, ProtocolError
from spamd.network.listener import Listener, in_bulk
from spamd.network.scoring import user_of
from spamd.network.spool import Spool
from spamd.spamc import protocol
from spamd.spamc.protocol import Request
from spamd.state.state import State
from spamd.state.training import correct
from spamd.state.undo import forget_messages
from spamd.store import journal


class SpamcListener(Listener):
    def __init__(self, state: State) -> None:
        super().__init__(state.scanner, "spamc")
        self.state = state
        # A thread of their own, so that TELLs which wait for the database leave the others free for judging.
        self.telling = ThreadPoolExecutor(1, "tell")

    def connection(self) -> ClientConnection:
        return _Spamc(self)


class _Spamc(ClientConnection):
    listener: SpamcListener

    def __init__(self, listener: SpamcListener) -> None:
        super().__init__(listener, listener.network.idle_seconds)
        self._request = Request(Spool(listener.scanner.settings))

    @property
    def in_transaction(self) -> bool:
        return bool(self._request.verb)

    def receive(self, data: bytes, ended: bool) -> Coroutine[Any, Any, None] | None:
        return self._respond(self._request) if self._request.feed(data, ended) else None

    def abandon(self) -> None:
        self._request.spool.close()

    def refusal(self, reason: str, temporary: bool) -> bytes:
        return protocol.error(reason, temporary)

    async def _respond(self, request: Request) -> None:
        state, scanner = self.listener.state, self.listener.scanner
        raw = await request.message()
        if request.verb == "PING":
            self.say(protocol.PONG)
        elif request.verb == "TELL":
            told = self._loop.run_in_executor(self.listener.telling, _tell, state, request.headers, raw)
            self.say(protocol.OK, await told, b"\r\n")
        elif request.verb == "PROCESS" and not request.whole:
            raise ProtocolError('the message is cut short, or is larger than "network.max_message_mb"')
        elif request.verb != "SKIP":
            envelope, mailboxes = request.envelope(raw), scanner.mailboxes
            if request.rspamd:
                user = user_of(request.fields, envelope, mailboxes)
            else:
                user = mailboxes.user_for(request.headers.get("user"))
            [action] = await scanner.scan(raw, envelope, [user])
            if not action.verdict and not state.ready and request.verb not in protocol.ECHOES:
                self.say(protocol.error("there is no verdict until the model is loaded", temporary=True))
            else:
                await self.stream(await in_bulk(len(raw), protocol.verdict, request, action, raw))
        self.transport.close()


def _tell(state: State, headers: dict[str, str], raw: bytes) -> bytes:
    """Learn or forget. Returns the header lines that say so. A "remote" report is never sent."""
    learn, forget = ("local" in headers.get(name, "").lower() for name in ("set", "remove"))
    label = headers.get("message-class", "").lower()
    if learn and (forget or label not in ("spam", "ham")):
        raise ProtocolError("Set: local needs a Message-class of spam or ham, and no Remove: local")
    user = state.scanner.mailboxes.user_for(headers.get("user")) or SITE
    document = state.filter.read(Message(raw))
    if learn and correct(state, document, user, label == "spam"):
        return b"DidSet: local\r\n"
    # Forgetting replays the journal, which is too dear to do for a message that taught nothing.
    if forget and journal.find(state.database, user, identity=document.identity):
        forget_messages(state, [document.identity], user)
        return b"DidRemove: local\r\n"
    return b""
