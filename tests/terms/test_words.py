from spamd.mail.message import Message
from spamd.terms.words import text_of, word_counts
from tests import mailbag


def counted(text, **options):
    d = word_counts(text, **options)
    return dict(zip(d.slots.tolist(), d.values.tolist(), strict=True))


def test_words_are_counted_in_any_case_and_script():
    assert sorted(counted("Barley, BARLEY; barley-harvest Ячмень ячмень").values()) == [1, 2, 3]


def test_stop_words_numbers_and_single_letters_are_no_terms():
    assert counted("It wasn't the barley of 1987, or a x") == counted("barley")
    assert len(counted("the barley", stop_words=frozenset())) == 2


def test_words_that_share_a_slot_add_up():
    assert counted("barley oats rye", dimensions=1) == {0: 3}


def test_a_message_gives_its_subject_and_its_text():
    assert counted(text_of(Message(mailbag.compose("oats", subject="barley")))) == counted("barley oats")
