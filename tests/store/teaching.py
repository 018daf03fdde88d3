"""Lessons and scores for tests of the state."""

from spamd.lesson import Kind
from spamd.mail.message import Message
from tests import mailbag
from tests.trained import judge


def lessons(state, numbers, user="ada", kind=Kind.CORRECTION, wrong=False, when=None):
    """Even numbers are ham and odd ones spam. The same number and user always make the same key."""
    return [
        state.filter.lesson(
            state.filter.read(Message(mail(n))),
            user,
            kind,
            bool(n % 2) != wrong,
            f"{user} {n}".encode(),
            when=when,
        )
        for n in numbers
    ]


def teach(state, numbers, **options):
    return state.filter.teach(*lessons(state, numbers, **options))


def mail(n):
    return mailbag.spam(n) if n % 2 else mailbag.ham(n)


def scores(state, user=None, numbers=range(9000, 9010)):
    return [judge(state.filter, mail(n), user).score for n in numbers]
