"""The HTTP listener. Every request passes the guards here, and all under /api/ need the token.

The page's own files hold no data. Failures are answered as {"error": "..."}, and no request is logged.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler

from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.network.listener import STOP_SECONDS
from spamd.state.state import State
from spamd.store.database import StoreError
from spamd.web import access, metrics, rspamd
from spamd.web.api import Api
from spamd.web.figures import Json

log = logging.getLogger(__name__)

IDLE_SECONDS = 75.0

_OPEN_TOPICS = ("relay",)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "spamd",
}


class WebListener:
    def __init__(self, state: State) -> None:
        self._state = state
        self._api = Api(state)
        self._metrics = metrics.Metrics(state.database)
        self._servers: list[asyncio.Server] = []
        app = web.Application(
            middlewares=[self._guard], client_max_size=state.settings.network.max_message_bytes
        )
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._scrape)
        for path, (method, handle) in self._api.routes.items():
            app.router.add_route(method, path, partial(self._call, handle))
        rspamd.RspamdApi(state).mount(app.router)
        for file in (files("spamd.web") / "static").iterdir():
            if kind := _TYPES.get(file.name.rpartition(".")[2]):
                path = "/" + file.name.removesuffix("index.html")
                app.router.add_get(path, partial(_send, file.read_bytes(), kind))
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=log,
            keepalive_timeout=IDLE_SECONDS,
            shutdown_timeout=STOP_SECONDS,
            auto_decompress=False,
        )

    async def start(self, sock: socket.socket) -> None:
        """Serve on a socket that is already listening. Call it once for each."""
        if self._runner.server is None:
            await self._runner.setup()
        self._servers.append(await asyncio.get_running_loop().create_server(self._converse, sock=sock))

    async def stop(self) -> None:
        """Stop accepting, and finish the open requests."""
        for server in self._servers:
            server.close()
        await self._runner.cleanup()
        self._api.close()

    def _converse(self) -> asyncio.BaseProtocol:
        """Idle visitors must not use up the descriptors that mail needs."""
        server = self._runner.server
        if server and len(server.connections) < self._state.settings.network.max_connections:
            return server()
        return _TurnedAway()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        settings, headers = self._state.settings, request.headers
        host = headers.get("Host", "localhost")
        if request.path not in rspamd.PATHS and not access.is_our_host(host, settings):
            return _error(403, 'this Host is not known here; add its name to "dashboard.hosts"')
        if request.path != "/" and access.is_cross_site(headers, settings):
            return _error(403, "requests from other sites are refused")
        try:
            return await handler(request)
        except web.HTTPException as error:
            return _error(error.status, error.text or error.reason)
        except StoreError as error:
            return _error(503, str(error))
        except SpamdError as error:
            return _error(400, str(error))
        except TimeoutError, ConnectionError, web.RequestPayloadError:
            return _error(400, "the body of the request did not arrive whole")
        except Exception as error:
            log.error("web: %s failed: %s", printable(request.path, 50), printable(repr(error), 200))
            return _error(500, "the request failed; the log says why")

    async def _call(
        self, handle: Callable[[web.Request], Awaitable[Json]], request: web.Request
    ) -> web.Response:
        if not access.has_token(request.headers, self._state.scanner.key, self._state.settings):
            refusal = _error(401, 'send "Authorization: Bearer TOKEN"; `spamd status` shows the token')
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        if request.content_length and request.content_length > request.client_max_size:
            raise web.HTTPRequestEntityTooLarge(request.client_max_size, request.content_length)
        return _json(200, await handle(request))

    async def _health(self, request: web.Request) -> web.Response:
        """A trouble's sentence may name a user or a path, so without the token most give only their topic."""
        troubles = await self._api.troubles()
        if self._state.ready and not troubles:
            return _json(200, {"status": "ok"})
        trusted = access.has_token(request.headers, self._state.scanner.key, self._state.settings)
        reasons = [
            sentence
            if trusted or topic in _OPEN_TOPICS
            else f"{topic.split()[0]}: `spamd status` has the reason"
            for topic, sentence in troubles or [("state", "the model has not been loaded")]
        ]
        return _json(503, {"status": "degraded", "problems": list(dict.fromkeys(reasons))})

    async def _scrape(self, request: web.Request) -> web.Response:
        text = await self._api.in_thread(self._metrics.text)
        return web.Response(body=text, headers=_HEADERS | {"Content-Type": metrics.CONTENT_TYPE})


class _TurnedAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


async def _send(body: bytes, kind: str, request: web.Request) -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)


def _json(status: int, data: Json) -> web.Response:
    body = msgspec.json.encode(data)
    return web.Response(status=status, body=body, content_type="application/json", headers=_HEADERS)


def _error(status: int, reason: str) -> web.Response:
    return _json(status, {"error": printable(reason, 500)})


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with its text, which may hold the token."""
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )


log.addFilter(_is_worth_logging)
