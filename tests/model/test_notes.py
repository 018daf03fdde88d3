from spamd.lesson import Kind, Lesson
from spamd.model.notes import MOST_NOTES, Notes, pack_notes


def sent(user, *notes):
    return Lesson(b"", user, Kind.SENT, False, 0, b"", b"", b"", b"", notes=pack_notes(notes))


def test_the_oldest_notes_go_first_and_noting_again_renews():
    notes = Notes()
    notes.apply(sent("ada", "stale", "renewed"))
    for start in range(0, MOST_NOTES, 64):
        notes.apply(sent("ada", "renewed", *map(str, range(start, start + 64))))
    assert notes.has("ada", "renewed") and notes.has("ada", "1")
    assert not notes.has("ada", "stale") and not notes.has("ada", "0")
    assert len(notes.dump()) < MOST_NOTES * 8 + 20


def test_notes_outlast_a_dump_and_go_with_their_user():
    notes = Notes()
    notes.apply(sent("ada", "one"))
    notes.apply(sent("bruno", "two"))
    notes = Notes.load(notes.dump())
    notes.forget_user("bruno")
    assert notes.has("ada", "one")
    assert not any([notes.has("bruno", "two"), notes.has("ada", "two"), notes.has(None, "one")])
