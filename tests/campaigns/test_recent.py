from spamd.campaigns.recent import recent_campaigns
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.verdict import Verdict
from tests.campaigns.runs import copy_of
from tests.trained import conclude, teach


def opened(folder, **settings):
    return State.open(validate({"state": str(folder), **settings}, Settings))


def deliver(state, raw, user, score=0.0):
    state.scanner.observers[:] = [state.history.observe]
    conclude(state.scanner, raw, user, Verdict(score), "lmtp")
    state.history.flush()


def shapes(state, user=None):
    return [(it.size, it.junk, it.users) for it in recent_campaigns(state, user)]


def test_with_no_mailboxes_to_watch_corrections_say_where_mail_is(tmp_path):
    with opened(tmp_path) as state:
        for n, user in enumerate(["ada", "ada", "bruno", None]):
            deliver(state, copy_of(1, n), user, score=9.0)
        assert shapes(state) == [(4, 4, 3)]
        teach(state.filter, copy_of(1, 0), False, "ada")
        teach(state.filter, copy_of(1, 2), False, "ada")
        teach(state.filter, copy_of(1, 3), False, "chiara")
        assert shapes(state) == [(4, 2, 3)]
        assert shapes(state, "ada") == [(2, 1, 1)]
        assert shapes(state, "bruno") == []


def test_only_the_window_is_grouped(tmp_path):
    with opened(tmp_path, campaigns={"window": 3}) as state:
        for campaign, n in [(1, 0), (1, 1), (1, 2), (2, 0), (2, 1)]:
            deliver(state, copy_of(campaign, n), "ada")
        assert [it.subject for it in recent_campaigns(state)] == ["Offer 2"]
