"""The JSON API. Parameters are in the query, and a message is the request's body, as it is.

A handler returns the data for its answer, or raises SpamdError if the request is wrong.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import msgspec
from aiohttp import web
from msgspec import Meta
from msgspec.structs import replace

from spamd.envelope import Envelope
from spamd.errors import SpamdError
from spamd.lesson import SITE
from spamd.mail.message import Message
from spamd.mailstore.mailboxes import named_user
from spamd.settings.loading import nearest
from spamd.settings.tables import Table
from spamd.state.history import KEPT_CLUES
from spamd.state.state import State
from spamd.state.training import correct
from spamd.state.undo import confirm, redo, undo
from spamd.store import health
from spamd.store.search import Position, Query
from spamd.tickets.explaining import explain_message, explain_verdict, verdict_json
from spamd.tickets.mending import list_sender, relabel
from spamd.web import access, figures
from spamd.web.figures import Json
from spamd.web.request import posted_message

CLUES = 10
HEALTH_SECONDS = 5.0
CAMPAIGN_SECONDS = 60.0
"""Grouping takes seconds of CPU, so an answer is kept this long."""


Time = Annotated[float, Meta(ge=0, le=1e12)]
Label = Literal["ham", "spam"]


class ForUser(Table, frozen=True):
    user: str | None = None


class Judging(ForUser, frozen=True):
    client: str = ""
    helo: str = ""
    mail_from: str | None = None
    recipient: tuple[str, ...] = ()
    login: str = ""
    queue_id: str = ""


class Explaining(ForUser, frozen=True):
    id: str | None = None


class Labelling(ForUser, frozen=True, kw_only=True):
    label: Label


class Mending(ForUser, frozen=True, kw_only=True):
    id: str
    action: Literal["ham", "spam", "allow", "block"]
    domain: bool = False
    site: bool = False


class Searching(ForUser, frozen=True):
    search: Annotated[str, Meta(max_length=1000)] = ""
    since: Time = 0.0
    before: Annotated[str, Meta(pattern=r"^(\d{1,12}(\.\d+)?_\d{1,18})?$")] = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    number: tuple[Annotated[int, Meta(ge=0, le=1 << 62)], ...] = ()


class Period(Table, frozen=True):
    hours: Annotated[int, Meta(ge=1, le=90 * 24)] = 24
    since: Time | None = None


class Undoing(Table, frozen=True):
    user: str
    since: Time | None = None
    preview: str | None = None
    dry_run: bool = False


class Redoing(Table, frozen=True):
    undo: str


class Api:
    def __init__(self, state: State) -> None:
        self.state = state
        self.routes: dict[str, tuple[str, Callable[[web.Request], Awaitable[Json]]]] = {
            "/api/judge": ("POST", self.judge),
            "/api/explain": ("POST", self.explain),
            "/api/teach": ("POST", self.teach),
            "/api/mend": ("POST", self.mend),
            "/api/undo": ("POST", self.undo),
            "/api/redo": ("POST", self.redo),
            "/api/health": ("GET", self.health),
            "/api/overview": ("GET", self.overview),
            "/api/verdicts": ("GET", self.verdicts),
            "/api/campaigns": ("GET", self.campaigns),
        }
        # Not the loop's own threads: delivery needs those, and these may all be waiting for the database.
        self._threads = ThreadPoolExecutor(4, "web")
        self._checking = ThreadPoolExecutor(1, "health")
        self._campaigns: tuple[float, Json] = (-CAMPAIGN_SECONDS, {})
        self._grouping = asyncio.Lock()

    def close(self) -> None:
        for threads in (self._threads, self._checking):
            threads.shutdown(wait=False, cancel_futures=True)

    async def in_thread[T](self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def judge(self, request: web.Request) -> Json:
        query = _query(request, Judging)
        if query.client and not access.is_address(query.client):
            raise SpamdError(f'parameter "client" must be an IP address, not "{query.client}"')
        envelope = Envelope(
            "web", query.client, query.helo, query.mail_from, query.recipient, query.login, query.queue_id
        )
        user = self._user(query.user)
        async with posted_message(request, self.state.settings) as raw:
            (action,) = await self.state.scanner.scan(raw, envelope, [user])
        if action.verdict is None:
            raise web.HTTPServiceUnavailable(text="judging failed; the log says why")
        return verdict_json(action.verdict) | {"id": action.id}

    async def explain(self, request: web.Request) -> Json:
        query = _query(request, Explaining)
        if query.id is None:
            user = self._user(query.user)
            async with posted_message(request, self.state.settings) as raw:
                return (await self.in_thread(explain_message, self.state, raw, user, CLUES)).as_json()
        user = self._named(query.user)
        return (await self.in_thread(explain_verdict, self.state, query.id, user, KEPT_CLUES)).as_json()

    async def mend(self, request: web.Request) -> Json:
        query = _query(request, Mending)
        verdict = self.state, query.id, self._named(query.user)
        if query.action in ("ham", "spam"):
            return {"done": await self.in_thread(relabel, *verdict, query.action == "spam")}
        allow = query.action == "allow"
        return {"done": await self.in_thread(list_sender, *verdict, allow, query.domain, query.site)}

    async def teach(self, request: web.Request) -> Json:
        query = _query(request, Labelling)
        user = self._user(query.user) or SITE
        async with posted_message(request, self.state.settings) as raw:
            return {"new": await self.in_thread(self._teach, raw, user, query.label == "spam")}

    async def undo(self, request: web.Request) -> Json:
        query, state = _query(request, Undoing), self.state
        user = query.user and named_user(state.scanner.mailboxes, query.user, exact=True)
        if query.preview is not None and not query.dry_run:
            outcome = await self.in_thread(confirm, state, user, query.preview)
        elif query.since is not None:
            outcome = await self.in_thread(undo, state, user, query.since, query.dry_run)
        else:
            raise SpamdError('give "since", or the "preview" of a dry run')
        return await self.in_thread(figures.undone, state, user, outcome)

    async def redo(self, request: web.Request) -> Json:
        return {"restored": len(await self.in_thread(redo, self.state, _query(request, Redoing).undo))}

    async def health(self, request: web.Request) -> Json:
        return {"problems": [sentence for _, sentence in await self.troubles()]}

    async def troubles(self) -> list[tuple[str, str]]:
        """The topic and the sentence of each. It answers in time even if the database does not."""
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                asked = self._checking.submit(health.troubles, self.state.database, time.time())
                return await asyncio.wrap_future(asked)
        except TimeoutError:
            return [("state", f"the state has not answered for {HEALTH_SECONDS:g} seconds")]

    async def overview(self, request: web.Request) -> Json:
        period = _query(request, Period)
        return await self.in_thread(figures.overview, self.state, period.hours, period.since)

    async def verdicts(self, request: web.Request) -> Json:
        given = _query(request, Searching)
        query = Query(given.search, self._named(given.user), given.since)
        if given.before:
            moment, _, seq = given.before.partition("_")
            query = replace(query, before=Position(float(moment), int(seq)))
        return await self.in_thread(figures.past_verdicts, self.state, query, given.limit, given.number)

    async def campaigns(self, request: web.Request) -> Json:
        async with self._grouping:
            if time.monotonic() - self._campaigns[0] >= CAMPAIGN_SECONDS:
                groups = await self.in_thread(figures.campaigns, self.state)
                self._campaigns = time.monotonic(), groups
        return self._campaigns[1]

    def _user(self, name: str | None) -> str | None:
        mailboxes = self.state.scanner.mailboxes
        return mailboxes.user_for(None) if name is None else named_user(mailboxes, name)

    def _named(self, name: str | None) -> str | None:
        return None if name is None else self._user(name)

    def _teach(self, raw: bytes, user: str, spam: bool) -> bool:
        return correct(self.state, self.state.filter.read(Message(raw)), user, spam)


def _query[Q: Table](request: web.Request, shape: type[Q]) -> Q:
    known = {field.name: field for field in msgspec.structs.fields(shape)}
    for name in request.query.keys() - known.keys():
        raise SpamdError(f'unknown parameter "{name}"{nearest(name, known)}')
    repeatable = {name for name, field in known.items() if field.default == ()}
    values = {
        name: request.query.getall(name) if name in repeatable else it for name, it in request.query.items()
    }
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        raise SpamdError(f"wrong parameters: {error}") from error
