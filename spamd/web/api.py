"""The JSON API. Parameters are in the query, and a message is the request's body, as it is.

A handler returns the data for its answer, or raises SpamdError if the request is wrong.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import Annotated, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta
from msgspec.structs import replace

from spamd.envelope import Envelope
from spamd.errors import SpamdError
from spamd.lesson import SITE
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.mailstore.mailboxes import named_user
from spamd.settings.loading import nearest
from spamd.settings.table import Table
from spamd.state.state import State
from spamd.state.training import correct
from spamd.state.undo import undo
from spamd.verdict import REQUIRED, Verdict, label
from spamd.web import figures
from spamd.web.figures import Json

CAMPAIGN_SECONDS = 60.0
"""Grouping takes seconds of CPU, so an answer is kept this long."""

T = TypeVar("T")
Q = TypeVar("Q", bound=Table)


class ForUser(Table, frozen=True):
    user: str | None = None


class Teaching(ForUser, frozen=True, kw_only=True):
    label: Literal["ham", "spam"]


class Recent(ForUser, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Period(Table, frozen=True):
    hours: Annotated[int, Meta(ge=1, le=90 * 24)] = 24


class Undoing(Table, frozen=True):
    user: str
    since: Annotated[float, Meta(ge=0, le=1e11)]
    dry_run: bool = False


class Api:
    def __init__(self, state: State) -> None:
        self.state = state
        self.routes: dict[str, tuple[str, Callable[[web.Request], Awaitable[Json]]]] = {
            "/api/judge": ("POST", self.judge),
            "/api/explain": ("POST", self.explain),
            "/api/teach": ("POST", self.teach),
            "/api/undo": ("POST", self.undo),
            "/api/overview": ("GET", self.overview),
            "/api/verdicts": ("GET", self.verdicts),
            "/api/campaigns": ("GET", self.campaigns),
        }
        # Not the loop's own threads: delivery needs those, and these may all be waiting for the database.
        self.threads = ThreadPoolExecutor(4, "web")
        self._campaigns: tuple[float, Json] = (-CAMPAIGN_SECONDS, {})
        self._grouping = asyncio.Lock()

    async def in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)

    async def judge(self, request: web.Request) -> Json:
        user = self._user(_query(request, ForUser).user)
        (action,) = await self.state.scanner.scan(await self._message(request), Envelope("web"), [user])
        if action.verdict is None:
            raise web.HTTPServiceUnavailable(text="judging failed; the log says why")
        return _verdict(action.verdict)

    async def explain(self, request: web.Request) -> Json:
        user = self._user(_query(request, ForUser).user)
        return await self.in_thread(self._explain, await self._message(request), user)

    async def teach(self, request: web.Request) -> Json:
        query = _query(request, Teaching)
        user = self._user(query.user) or SITE
        raw = await self._message(request)
        return {"new": await self.in_thread(self._teach, raw, user, query.label == "spam")}

    async def undo(self, request: web.Request) -> Json:
        query = _query(request, Undoing)
        user = named_user(self.state.scanner.mailboxes, query.user, exact=True)
        undone = await self.in_thread(undo, self.state, user, query.since, query.dry_run)
        counts = Counter((it.kind, label(it.spam)) for it in undone.lessons)
        return {
            "lessons": [{"kind": kind, "label": to, "count": n} for (kind, to), n in sorted(counts.items())],
            "too_old": len(undone.too_old),
        }

    async def overview(self, request: web.Request) -> Json:
        return await self.in_thread(figures.overview, self.state, _query(request, Period).hours)

    async def verdicts(self, request: web.Request) -> Json:
        query = _query(request, Recent)
        user = None if query.user is None else self._user(query.user)
        return await self.in_thread(figures.recent_verdicts, self.state, query.limit, user)

    async def campaigns(self, request: web.Request) -> Json:
        async with self._grouping:
            if time.monotonic() - self._campaigns[0] >= CAMPAIGN_SECONDS:
                groups = await self.in_thread(figures.campaigns, self.state)
                self._campaigns = time.monotonic(), groups
        return self._campaigns[1]

    def _user(self, name: str | None) -> str | None:
        mailboxes = self.state.scanner.mailboxes
        return mailboxes.user_for(None) if name is None else named_user(mailboxes, name)

    async def _message(self, request: web.Request) -> bytes:
        if request.content_length and request.content_length > request.client_max_size:
            raise web.HTTPRequestEntityTooLarge(request.client_max_size, request.content_length)
        body = BytesIO()  # `request.read` would copy the whole once more.
        async with asyncio.timeout(self.state.settings.network.idle_seconds):
            while piece := await request.content.readany():
                if body.tell() + len(piece) > request.client_max_size:
                    raise web.HTTPRequestEntityTooLarge(request.client_max_size, body.tell() + len(piece))
                body.write(piece)
        if not (raw := body.getvalue()):
            raise SpamdError("send the message as the body of the request")
        return raw

    def _explain(self, raw: bytes, user: str | None) -> Json:
        explanation = self.state.filter.explain(self.state.filter.read(Message(raw)), user)
        clues = [replace(clue, text=printable(clue.text)) for clue in explanation.clues]
        return _verdict(explanation.verdict) | {"clues": clues}

    def _teach(self, raw: bytes, user: str, spam: bool) -> bool:
        return correct(self.state, self.state.filter.read(Message(raw)), user, spam)


def _query(request: web.Request, shape: type[Q]) -> Q:
    values, known = dict(request.query), shape.__struct_fields__
    for name in values.keys() - known:
        raise SpamdError(f'unknown parameter "{name}"{nearest(name, known)}')
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        raise SpamdError(f"wrong parameters: {error}") from error


def _verdict(verdict: Verdict) -> Json:
    reasons = [{"name": name, "points": points} for name, points in verdict.reasons]
    return {"verdict": verdict.label, "score": verdict.score, "required": REQUIRED, "reasons": reasons}
