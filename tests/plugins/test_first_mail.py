"""What an empty state does to real mail of recent years."""

import tarfile

from tests import needs, trained
from tests.plugged import untrained


def test_an_empty_state_junks_no_recent_ham_and_a_fair_share_of_the_spam():
    filter = untrained({"authentication": {"hosts": ["hotel.example.com", "juliett.example.com"]}})
    junked, spam = {}, set()
    with tarfile.open(needs.corpus("recent"), "r|xz") as archive:
        for member in archive:
            if not member.isfile() or member.name.startswith("recent/lists/"):
                continue
            raw, name = archive.extractfile(member).read(), member.name.removeprefix("recent/household/")
            if name == "full/index":
                lines = map(str.split, raw.decode().splitlines())
                spam = {path.removeprefix("../") for label, path in lines if label == "spam"}
            elif name.endswith(".eml"):
                junked[name] = trained.judge(filter, raw).spam
    assert len(junked) > 500
    assert sum(it for name, it in junked.items() if name not in spam) == 0
    assert sum(junked[name] for name in spam) > len(spam) / 8
