import random

import pytest

from spamd.mailstore.roles import Role, Roles, encoded, levels
from spamd.settings.folders import Folders


@pytest.mark.parametrize(
    ("folder", "role"),
    [
        ("", Role.INBOX),
        ("INBOX", Role.INBOX),
        (".Junk", Role.JUNK),
        ("Junk", Role.JUNK),
        (".SPAM", Role.JUNK),
        (".Junk E-mail", Role.JUNK),
        (".Courrier ind&AOk-sirable", Role.JUNK),
        ("Courrier inde\u0301sirable", Role.JUNK),
        (".&BCEEPwQwBDw-", Role.JUNK),
        ("Спам", Role.JUNK),
        (".INBOX.spam", Role.JUNK),
        ("[Gmail]/Spam", Role.JUNK),
        (".Junk.2026", Role.JUNK),
        ("Junk/Archive", Role.JUNK),
        (".Trash.Junk", Role.TRASH),
        (".Gel&APY-schte Elemente", Role.TRASH),
        (".Sent Items", Role.SENT),
        (".Entw&APw-rfe", Role.DRAFTS),
        ("Archive/2025/May", Role.ARCHIVE),
        (".INBOX.Lists", Role.OTHER),
        (".Research.Spam", Role.OTHER),
        (".Junkers", Role.OTHER),
        (".&broken", Role.OTHER),
        (".&A-\udcff", Role.OTHER),
    ],
)
def test_a_folder_has_the_role_of_its_name_in_either_layout(folder, role):
    assert Roles(Folders()).of(folder) is role


def test_no_default_name_has_two_roles():
    folders = Folders()
    for role in (Role.JUNK, Role.TRASH, Role.SENT, Role.DRAFTS, Role.ARCHIVE):
        assert {Roles(folders).of("." + encoded(name)) for name in getattr(folders, role)} == {role}


def test_a_setting_can_name_a_subfolder():
    roles = Roles(Folders(junk=("Archive/Unwanted",)))
    assert [roles.of(f) for f in (".Archive.Unwanted", ".Archive", ".Junk")] == ["junk", "archive", "other"]


def test_spam_is_filed_into_the_first_junk_folder_named_and_never_a_subfolder():
    assert Roles(Folders()).junk_among([".Spam", ".Junk.Old", ".Junk"]) == ".Junk"
    assert Roles(Folders()).junk_among([".Junk.Old", ".Work"]) is None


def test_modified_utf7_round_trips():
    assert encoded("台北 & é") == "&U,BTFw- &- &AOk-"
    chance = random.Random(1)
    for _ in range(500):
        name = "".join(chance.choices("ab &-+,~\\é迷惑Ж😀", k=chance.randint(1, 9)))
        assert levels(encoded(name)) == [name]


def test_tag_only_users_are_named_by_address_or_pattern():
    roles = Roles(Folders(tag_only=("Ada@example.org", "*@pop.test")))
    users = ("ada@example.org", "ada", "bo@pop.test", "ada@other.test", "bo")
    assert [roles.is_tag_only(user) for user in users] == [True, True, True, False, False]
