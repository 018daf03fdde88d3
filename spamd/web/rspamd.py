"""Rspamd's HTTP protocol, for its MTA adapters, for rspamc, and for IMAPSieve scripts that teach."""

import asyncio
import hmac
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import msgspec
from aiohttp import web
from msgspec.structs import replace

from spamd.filter.actions import Action, shown
from spamd.lesson import SITE
from spamd.mail.message import Message
from spamd.network.listener import REFUSAL, in_bulk, is_within
from spamd.network.scoring import action_name, action_score, envelope_of, rules, user_of
from spamd.state.state import State
from spamd.state.training import correct
from spamd.verdict import REQUIRED, label
from spamd.web import access
from spamd.web.request import posted_message

PATHS = ("/checkv2", "/learnspam", "/learnham", "/ping")
"""Clients name any Host for these, such as "rspamd". That needs no guard, since browsers are refused."""

_PROXIED = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
_MOST_PLACE = 127
"""OpenSMTPD's adapter reads a field's place as a signed byte."""


class RspamdApi:
    def __init__(self, state: State) -> None:
        self._state = state
        # A thread of their own, so that lessons which wait for the database leave the others free.
        self._teaching = ThreadPoolExecutor(1, "learn")

    def mount(self, router: web.UrlDispatcher) -> None:
        router.add_get("/ping", self._ping)
        router.add_post("/checkv2", self._check)
        router.add_post("/learnspam", self._learn)
        router.add_post("/learnham", self._learn)

    async def _ping(self, request: web.Request) -> web.Response:
        return web.Response(text="pong\r\n")

    async def _check(self, request: web.Request) -> web.Response:
        scanner, settings = self._state.scanner, self._state.settings
        self._admit(request, settings.network.clients + settings.rspamd.secure_ip)
        fields = _fields(request)
        envelope = envelope_of(fields)
        async with posted_message(request, settings, cut=True) as raw:
            [action] = await scanner.scan(raw, envelope, [user_of(fields, envelope, scanner.mailboxes)])
            return _json(200, await in_bulk(len(raw), _result, action, raw))

    async def _learn(self, request: web.Request) -> web.Response:
        state, fields, spam = self._state, _fields(request), request.path == "/learnspam"
        self._admit(request, state.settings.rspamd.secure_ip)
        envelope, mailboxes = envelope_of(fields), state.scanner.mailboxes
        user = user_of(fields, envelope, mailboxes) or mailboxes.user_for(envelope.login) or SITE

        def learn(message: Message) -> web.Response:
            if correct(state, state.filter.read(message), user, spam):
                return _json(200, {"success": True})
            # Clients look for these very words.
            known = f"<{_message_id(message)}> has been already learned as {label(spam)}, ignore it"
            return _json(208, {"error": known})

        async with posted_message(request, state.settings, cut=True) as raw:
            return await asyncio.get_running_loop().run_in_executor(
                self._teaching, lambda: learn(Message(raw))
            )

    def _admit(self, request: web.Request, networks: tuple[str, ...]) -> None:
        """A reverse proxy's own address says nothing of its client. A Unix socket counts as loopback."""
        headers, settings = request.headers, self._state.settings
        if "Origin" in headers:
            raise web.HTTPForbidden(text="requests from browsers are refused")
        if not any(name in headers for name in _PROXIED) and is_within(
            request.remote or "127.0.0.1", networks
        ):
            return
        given = (headers.get("Password") or request.query.get("password", "")).encode(errors="replace")
        passwords = [access.token(self._state.scanner.key, settings), settings.rspamd.password]
        if not any(hmac.compare_digest(given, it.encode()) for it in passwords if it):
            raise web.HTTPForbidden(text='Unauthorized: give "rspamd.password", or be in "rspamd.secure_ip"')


def _fields(request: web.Request) -> list[tuple[str, str]]:
    return [(name.decode().lower(), value.decode(errors="replace")) for name, value in request.raw_headers]


def _result(action: Action, raw: bytes) -> dict[str, object]:
    message = Message(raw)
    result: dict[str, object] = {
        "is_skipped": action.verdict is None,
        "score": float(shown(action_score(action))),
        "required_score": REQUIRED,
        "action": action_name(action),
        "symbols": {
            name: {"name": name, "score": points, "metric_score": points, "description": text}
            for name, points, text in rules(action)
        },
        "messages": {"smtp_message": REFUSAL.split(" ", 2)[2]} if action.refuse else {},
        "message-id": _message_id(message),
        "milter": {"add_headers": _additions(action), "remove_headers": _removals(action)},
    }
    if action.subject_tag:
        # As it was written: adapters put it into the header unchanged.
        subject = b"Subject: " + b" ".join(message.first.get(b"subject", b"").split())
        tagged = replace(action, add=(), drop=()).apply(subject + b"\n").partition(b":")[2]
        result["subject"] = tagged.strip().decode(errors="replace")
    return result


def _additions(action: Action) -> dict[str, object]:
    """Every adapter takes a plain value. One with an order goes on top, where a trace field must be."""
    values: dict[str, list[object]] = defaultdict(list)
    for name, value in action.add:
        values[name].append({"value": value, "order": 0} if name == "Authentication-Results" else value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def _removals(action: Action) -> dict[str, int]:
    """Each name has one place, counting from 1; 0 removes every field of that name."""
    places = dict.fromkeys(action.remove, 0)
    for name, place in action.drop:
        places[name] = 0 if name in places or place > _MOST_PLACE else place
    return places


def _message_id(message: Message) -> str:
    return message.header("message-id").strip().strip("<>")[:500] or "undef"


def _json(status: int, data: dict[str, object]) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(data), content_type="application/json")
