import random

from spamd.filter.filter import Filter
from spamd.mail.message import Message
from spamd.mail.stages import by_stages
from spamd.settings.root import Settings
from tests import mailbag
from tests.terms.reading import terms_of


def test_each_stage_is_done_for_all_before_the_next_and_results_keep_their_order():
    lengths, done = random.Random(1).choices(range(5), k=20), []

    def work(number):
        for stage in range(lengths[number]):
            done.append((stage, number))
            yield
        return number

    assert by_stages(map(work, range(20))) == list(range(20))
    assert done == sorted(done)
    assert len(done) == sum(lengths)


def test_a_message_has_the_same_terms_in_a_batch_as_alone():
    mail = [b"", *(make(n) for n in range(5) for make in (mailbag.ham, mailbag.spam))]
    documents = Filter(Settings()).read_all(list(map(Message, mail)))
    assert [it.terms.tolist() for it in documents] == [terms_of(raw).tolist() for raw in mail]
