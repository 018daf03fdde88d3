import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spamd.mail.splice

ADD = [("X-Spam-Status", "No,\n\tfolded")]
REMOVE = ("X-Spam-Status", "X-Spam-Flag")


def splice(*arguments):
    return b"".join(spamd.mail.splice.splice(*arguments))


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_forged_fields_go_and_every_other_byte_stays(end):
    kept = [
        b"X-Spam-Flagged: stays",
        b"Subject: \xff",
        b"",
        b"X-Spam-Flag: YES in the body",
        b"no final line end",
    ]
    raw = end.join([b"x-spam-flag : YES", kept[0], b"X-SPAM-STATUS: Yes,", b"\tscore=9", *kept[1:]])
    assert splice(raw, ADD, REMOVE) == end.join([b"X-Spam-Status: No,", b"\tfolded", *kept])


def test_a_forged_field_after_a_broken_line_goes_too():
    assert splice(b"A: b\nbroken\nX-Spam-Flag: YES\n\n", [], REMOVE) == b"A: b\nbroken\n\n"


def test_an_mbox_from_line_stays_first():
    line = b"From a@example.org Mon Jan  4 10:00:00 2027\n"
    assert splice(line + b"A: b\n\n", [("B", "c")], ()) == line + b"B: c\nA: b\n\n"


def test_a_first_line_that_begins_with_a_space_does_not_continue_our_field():
    assert splice(b" YES\nA: b\n\n", [("B", "c")], ()) == b" YES\nB: c\nA: b\n\n"


@pytest.mark.parametrize(
    ("raw", "tagged"),
    [
        (b"SUBJECT: Hi\n\nSubject: body", b"SUBJECT: [SPAM] Hi\n\nSubject: body"),
        (b"Subject: [SPAM] Hi\n\n", b"Subject: [SPAM] Hi\n\n"),
        (b"A: b\n\n", b"Subject: [SPAM]\nA: b\n\n"),
    ],
)
def test_the_subject_is_tagged_once(raw, tagged):
    assert splice(raw, [], (), "[SPAM]") == tagged


@settings(derandomize=True)
@given(st.lists(st.sampled_from([b"\n", b"\r\n", b"\r", b" ", b"A: b", b"From x"]) | st.binary(max_size=4)))
def test_removing_what_was_added_gives_the_message_back(pieces):
    raw = b"A: b\n" + b"".join(pieces)
    assert splice(splice(raw, ADD, REMOVE), [], REMOVE) == raw
