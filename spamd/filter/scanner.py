"""What every way in calls for arriving mail: a message and its envelope in, an action for each user out."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from msgspec import Struct

from spamd.envelope import Envelope, Findings
from spamd.errors import NoModelError
from spamd.filter.actions import Action, action_for
from spamd.filter.batcher import Batcher
from spamd.filter.filter import Filter
from spamd.filter.plugins.waiting import complete
from spamd.filter.stamp import make_stamp
from spamd.mail.isolation import BusyError
from spamd.mail.message import Message, read_bodies
from spamd.mail.printable import printable
from spamd.mailstore.mailboxes import Mailboxes
from spamd.settings.root import Settings
from spamd.terms.document import Document
from spamd.verdict import Verdict

log = logging.getLogger(__name__)

INLINE_BYTES = 128 * 1024
"""A larger message is judged in a thread, so that it holds up no other connection."""
_THREADS = 8
JUDGING_SECONDS = 20.0
"""After this long a message passes untagged."""
_APART_SECONDS = 2e-6
"""The verdicts of a batch get times this far apart, since a verdict's id follows from its time."""


class Mail(Struct):
    """A message that is to be judged."""

    message: Message
    envelope: Envelope
    users: Sequence[str | None]
    """None stands for the shared verdict."""
    findings: Findings | None = None
    """None until it has been checked."""


class Judged(Struct, frozen=True):
    document: Document
    user: str | None
    verdict: Verdict
    time: float
    envelope: Envelope
    id: str = ""
    """Users who get the same verdict on a message get one copy of it, and so the same id."""


class Scanner:
    def __init__(self, filter: Filter, key: bytes) -> None:
        self.filter = filter
        self.key = key
        """The site's secret, for stamps."""
        self.mailboxes = Mailboxes.of(filter.settings)
        self.observers: list[Callable[[Judged], None]] = []
        """Told of every verdict, in whichever thread reached it. They must not wait."""
        self._reader, self._batcher = Batcher(_read_promptly), Batcher(self._judge_promptly)
        # Costly messages must take neither the loop's own threads, nor those of ordinary ones.
        self._for_large, self._for_small = (ThreadPoolExecutor(_THREADS, "scanner") for _ in range(2))

    @property
    def settings(self) -> Settings:
        """The settings now in force. A reload replaces them, so do not keep them."""
        return self.filter.settings

    async def scan(self, raw: bytes, envelope: Envelope, users: Sequence[str | None]) -> list[Action]:
        """For listeners: `judge` the message in a batch with others. If that fails, it passes untagged."""
        try:
            if len(raw) > INLINE_BYTES:
                return await self._judge_aside(raw, envelope, users, self._for_large)
            mail = Mail(Message(raw), envelope, users)
            try:
                if self.filter.plugins.checks:  # They may wait, so they come before the batch.
                    await self._reader.add(mail)
                    await self._check(mail)
                return await self._batcher.add(mail)
            except BusyError:
                return await self._judge_aside(raw, envelope, users, self._for_small)
        except NoModelError:
            pass  # The outage has been logged. The watcher judges this message once the model is back.
        except Exception as error:
            log.error("judging failed, so the message passes untagged: %s", printable(repr(error), 200))
        return [action_for(None, self.settings)] * len(users)

    async def judge(self, batch: Sequence[Mail]) -> list[list[Action]]:
        """The judging path. Each stage is done for the whole batch, so its code stays in the cache."""
        for mail in batch:
            await self._check(mail)
        documents = self.filter.read_all([mail.message for mail in batch])
        cases = [(it, user) for mail, it in zip(batch, documents, strict=True) for user in mail.users]
        verdicts = iter(await self.filter.verdicts(cases))
        now, settings = time.time(), self.settings
        tag = settings.tagging.subject_tag if settings.mode == "filter" else ""
        judged, actions = [], []
        for mail, document in zip(batch, documents, strict=True):
            versions: dict[Verdict, tuple[float, Action]] = {}
            own = []
            for user, verdict in zip(mail.users, verdicts, strict=False):
                if not (version := versions.get(verdict)):
                    now, spam = now + _APART_SECONDS, verdict.spam
                    stamp = make_stamp(self.key, mail.message, spam, now, tag * spam)
                    version = versions[verdict] = now, action_for(verdict, settings, stamp, mail.findings)
                when, action = version
                own.append(action)
                judged.append(Judged(document, user, verdict, when, mail.envelope, action.id))
            actions.append(own)
        self.announce(*judged)  # This comes last, since a batch that fails is tried again.
        return actions

    def announce(self, *judged: Judged) -> None:
        for observe in self.observers:
            for it in judged:
                observe(it)
        for it in judged:
            self.filter.plugins.announce_verdict(it.document.message, it.user, it.verdict)

    async def _judge_promptly(self, batch: Sequence[Mail]) -> list[list[Action]]:
        return await self.judge(await _read_promptly(batch))

    async def _judge_aside(
        self, raw: bytes, envelope: Envelope, users: Sequence[str | None], threads: Executor
    ) -> list[Action]:
        """Judge it in a thread, so that it holds up no other connection."""

        def read() -> Mail:
            mail = Mail(Message(raw), envelope, users)
            read_bodies([mail.message])
            return mail

        in_thread = partial(asyncio.get_running_loop().run_in_executor, threads)
        async with asyncio.timeout(JUDGING_SECONDS):
            mail = await in_thread(read)
        await self._check(mail)
        return await in_thread(lambda: complete(self.judge([mail]))[0])

    async def _check(self, mail: Mail) -> None:
        if mail.findings is None:
            mail.findings = await self.filter.plugins.check(mail.message, mail.envelope)
            mail.message.findings = mail.findings.facts


async def _read_promptly(batch: Sequence[Mail]) -> list[Mail]:
    """Read their content on the event loop. Raises BusyError if that would hold it up."""
    read_bodies([mail.message for mail in batch], promptly=True)
    return list(batch)
