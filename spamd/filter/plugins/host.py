"""The plugins that the settings turn on. Once they are made, no method here raises on their account."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from spamd.errors import SpamdError
from spamd.filter.plugins.adjusting import adjusted, checked
from spamd.filter.plugins.guard import Guard
from spamd.lesson import Lesson
from spamd.mail.message import Message
from spamd.maildir.mailboxes import Mailboxes
from spamd.plugin import Adjustment, Case, Plugin, Site
from spamd.settings.loading import validate
from spamd.settings.plugins import load_plugins
from spamd.settings.root import Settings
from spamd.verdict import Verdict

if TYPE_CHECKING:
    from spamd.filter.plugins.consulting import Consultation

MOST_TEXTS = 200
"""The terms, or the notes, that are taken from one plugin for one message."""
MOST_CHARACTERS = 320


class Host:
    def __init__(self, settings: Settings) -> None:
        """Raises SpamdError if a plugin is missing, or refuses its table."""
        guards = _start(settings)

        def having(hook: str) -> list[Guard]:
            return [guard for guard in guards if _overrides(type(guard.plugin), hook)]

        self._terms, self._notes, self._provers = having("terms"), having("notes"), having("proves_sender")
        self._inline, self._waiting = having("adjust"), having("consult")
        self._verdict_observers, self._lesson_observers = having("on_verdict"), having("on_lesson")
        self._asked: WeakKeyDictionary[Message, dict[str | None, Consultation]] = WeakKeyDictionary()
        self.adjusts = bool(self._inline or self._waiting)
        self.waits = bool(self._waiting)
        self.reads_sent = bool(self._notes)

    def terms(self, message: Message) -> tuple[str, ...]:
        return _gather(self._terms, lambda plugin: plugin.terms(message)) if self._terms else ()

    def notes(self, sent: Message) -> tuple[str, ...]:
        return _gather(self._notes, lambda plugin: plugin.notes(sent))

    def case(
        self, message: Message, user: str | None, verdict: Verdict, noted: Callable[[str], bool]
    ) -> Case:
        return Case(message, user, verdict, partial(self._proven, message), noted)

    def adjust(self, case: Case) -> Verdict:
        """The final verdict. This blocks until the plugins that wait have answered."""
        return self._conclude(case, self._consult(case).wait() if self.waits else [])

    async def adjust_async(self, case: Case) -> Verdict:
        return self._conclude(case, await self._consult(case).wait_async() if self.waits else [])

    def announce_verdict(self, message: Message, user: str | None, verdict: Verdict) -> None:
        for guard in self._verdict_observers:
            guard.call(lambda plugin: plugin.on_verdict(message, user, verdict))

    def announce_lesson(self, lesson: Lesson) -> None:
        for guard in self._lesson_observers:
            guard.call(lambda plugin: plugin.on_lesson(lesson))

    def _conclude(self, case: Case, answers: list[Adjustment | None]) -> Verdict:
        inline = [guard.call(lambda plugin: checked(plugin.adjust(case))) for guard in self._inline]
        return adjusted(case.verdict, inline + answers)

    def _consult(self, case: Case) -> "Consultation":
        """Plugins are asked once, so that a later explanation agrees with the verdict."""
        from spamd.filter.plugins.consulting import Consultation  # asyncio is slow to import.

        asked = self._asked.setdefault(case.message, {})
        if case.user not in asked:
            asked[case.user] = Consultation(self._waiting, case)
        return asked[case.user]

    def _proven(self, message: Message) -> bool:
        return any(guard.call(lambda plugin: plugin.proves_sender(message)) for guard in self._provers)


def _start(settings: Settings) -> list[Guard]:
    kinds: dict[str, type[Plugin[Any]]] = {}
    for name, kind in load_plugins(list(settings.plugins)).items():
        if not (isinstance(kind, type) and issubclass(kind, Plugin)):
            raise SpamdError(f'plugin "{name}" is not a subclass of spamd.plugin.Plugin')
        kinds[name] = kind
    mailboxes = Mailboxes(settings.mail_template)
    site = Site(
        mailboxes.user_for if mailboxes.is_tree else lambda name: None,
        any(_overrides(kind, "proves_sender") for kind in kinds.values()),
    )
    guards = []
    for name, kind in kinds.items():
        table = validate(settings.plugins[name], kind.table, f"plugins.{name}.")
        try:
            guards.append(Guard(name, kind(table, site)))
        except SpamdError as error:
            raise SpamdError(f"[plugins.{name}]: {error}") from error
        except Exception as error:
            raise SpamdError(f'plugin "{name}" cannot start: {error!r}') from error
    return guards


def _overrides(kind: type[Plugin[Any]], hook: str) -> bool:
    return getattr(kind, hook) is not getattr(Plugin, hook)


def _gather(guards: list[Guard], hook: Callable[[Plugin[Any]], Iterable[str]]) -> tuple[str, ...]:
    def texts(plugin: Plugin[Any]) -> list[str]:
        return [str(text)[:MOST_CHARACTERS] for text in islice(hook(plugin), MOST_TEXTS)]

    return tuple(dict.fromkeys(text for guard in guards for text in guard.call(texts) or ()))
