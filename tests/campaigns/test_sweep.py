from spamd.campaigns.sweep import followers
from spamd.mail.message import Message
from tests import mailbag
from tests.campaigns.runs import copy_of
from tests.trained import teach, trained_filter


def read(filter, *mail):
    return [filter.read(Message(raw)) for raw in mail]


def test_a_message_follows_only_if_it_is_of_the_campaign_and_is_called_spam():
    dragged, *unread = read(
        trained_filter(), copy_of(1, 0), copy_of(2, 0), copy_of(1, 1), copy_of(2, 1), copy_of(1, 2)
    )
    assert followers(dragged, unread, lambda document: True) == [1, 3]
    assert followers(dragged, unread, lambda document: document is not unread[1]) == [3]
    assert followers(dragged, unread, lambda document: False) == []
    assert followers(dragged, [], lambda document: True) == []


def test_a_drag_takes_its_copies_and_leaves_good_mail():
    filter = trained_filter()
    teach(filter, copy_of(1, 0), True)
    dragged, *unread = read(filter, copy_of(1, 0), *map(mailbag.ham, range(20)), copy_of(1, 1))
    assert followers(dragged, unread, lambda document: filter.judge(document).spam) == [20]
