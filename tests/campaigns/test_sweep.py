from spamd.campaigns.sweep import followers, is_suspect
from spamd.lesson import Kind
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
    teach(filter, copy_of(1, 0), True, "ada")
    dragged, *unread = read(filter, copy_of(1, 0), *map(mailbag.ham, range(20)), copy_of(1, 1))
    assert followers(dragged, unread, lambda document: is_suspect(filter, document, "ada")) == [20]


def test_posts_to_a_mailing_list_never_follow():
    post = copy_of(1, 1, headers=["List-Post: <mailto:choir@example.org>"])
    dragged, *unread = read(trained_filter(), copy_of(1, 0), post, copy_of(1, 2))
    assert followers(dragged, unread, lambda document: True) == [1]


def test_a_sender_whom_the_user_reads_is_no_suspect():
    filter = trained_filter()
    teach(filter, mailbag.ham(0, sender="bank@example.org"), False, "ada", Kind.READING)
    (document,) = read(filter, mailbag.spam(0, sender="bank@example.org"))
    assert is_suspect(filter, document, "bruno")
    assert not is_suspect(filter, document, "ada")
