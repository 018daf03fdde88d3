"""The watcher and the replay follow one policy."""

import random
from collections import defaultdict

import pytest

from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Flag
from spamd.replay.user import Behaviour, User
from spamd.watcher.mailboxes import Clock
from tests.mailbag import ham


class Mirrored(User):
    """A simulated user whose every act is also done in a real mailbox."""

    def __init__(self, rig, behaviour):
        super().__init__(self, behaviour)
        self.rig, self.client = rig, rig.client()
        self.lessons, self.paths = defaultdict(list), {}
        self.old = self.client.append(b"Subject: An old one\n\n", ".Junk")

    def teach(self, document, teaching, when):
        self.lessons[document.identity].append(tuple(teaching))

    def place(self, held, role, flags):
        client, folder = self.client, ".Junk" * (role is Role.JUNK)
        if held.record.judged_spam is None:
            self.old = client.flag(self.old, "")
            self.rig.settle()
            self.old = client.flag(self.old, "S")
        elif held not in self.paths:
            self.paths[held] = client.append(self.rig.tagged(held.document.message.raw, bool(folder)), folder)
        else:
            if flags != held.flags:
                self.paths[held] = client.flag(self.paths[held], "S" * (Flag.SEEN in flags))
            if role is not held.role:
                self.paths[held] = client.move(self.paths[held], folder)
        self.rig.settle()
        super().place(held, role, flags)


@pytest.mark.parametrize("habits", [{"junk_until": 20}, {"correction_delay": 2, "reported": 0.7}])
def test_one_run_of_user_actions_gives_the_same_lessons_in_both(rig, monkeypatch, habits):
    monkeypatch.setattr(Clock, "tick", lambda clock: clock.now)
    chance, user = random.Random(1), Mirrored(rig, Behaviour(confirmation_delay=8, **habits))
    rig.start(learning={"settle_hours": user._rules.settle_hours})
    rig.lessons.clear()
    for n in range(44):
        user.count += 1
        rig.mailboxes.clock.catch_up(user.now)
        if n < 34:
            spam = n == 0 or chance.random() < 0.5
            judged_spam = n > 0 and spam != (chance.random() < 0.25)
            user.receive(rig.state.filter.read(Message(ham(n))), judged_spam, spam)
        user.act()
    rig.settle()
    watched = defaultdict(list)
    for lesson in rig.lessons:
        watched[lesson.identity].append((lesson.kind, lesson.spam, lesson.personal))
    assert watched == user.lessons
    assert {(lesson.kind, lesson.spam) for lesson in rig.lessons} >= {
        *((kind, spam) for kind in (Kind.CORRECTION, Kind.CONFIRMATION) for spam in (False, True)),
        (Kind.PROVISIONAL, False),
    }
