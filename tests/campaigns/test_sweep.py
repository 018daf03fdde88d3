from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.watcher.filing import followers, is_suspect
from tests import mailbag
from tests.campaigns.runs import copy_of
from tests.trained import teach, trained_filter


def read(filter, *mail):
    return [filter.read(Message(raw)) for raw in mail]


def test_a_message_follows_only_if_it_is_of_the_campaign():
    dragged, *unread = read(
        trained_filter(), copy_of(1, 0), copy_of(2, 0), copy_of(1, 1), copy_of(2, 1), copy_of(1, 2)
    )
    assert followers(dragged, dict(enumerate(unread))) == [1, 3]
    assert followers(dragged, {}) == []


def test_a_drag_takes_its_copies_and_leaves_good_mail():
    filter = trained_filter()
    teach(filter, copy_of(1, 0), True, "ada")
    dragged, *unread = read(filter, copy_of(1, 0), *map(mailbag.ham, range(20)), copy_of(1, 1))
    assert followers(dragged, {n: it for n, it in enumerate(unread) if is_suspect(filter, it, "ada")}) == [20]


def test_posts_to_a_mailing_list_never_follow():
    filter = trained_filter()
    post, other = read(
        filter, mailbag.spam(1, headers=["List-Post: <mailto:choir@example.org>"]), mailbag.spam(1)
    )
    assert filter.judge(post, "ada").spam
    assert (is_suspect(filter, post, "ada"), is_suspect(filter, other, "ada")) == (False, True)


def test_a_sender_whom_the_user_reads_is_no_suspect():
    filter = trained_filter()
    teach(filter, mailbag.ham(0, sender="bank@example.org"), False, "ada", Kind.READING)
    (document,) = read(filter, mailbag.spam(0, sender="bank@example.org"))
    assert is_suspect(filter, document, "bruno")
    assert not is_suspect(filter, document, "ada")
