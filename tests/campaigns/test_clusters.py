import random

from spamd.campaigns.clusters import cluster
from tests.campaigns.runs import copy_of, sketched


def grouped(mail):
    return sorted(
        sorted(mail[n] for n in members) for members in cluster([sketched(copy_of(*it)) for it in mail])
    )


def test_copies_are_grouped_and_lone_messages_left_out():
    mail = [(1, 0), (2, 0), (3, 0), (1, 1), (3, 1), (1, 2)]
    assert grouped(mail) == [[(1, 0), (1, 1), (1, 2)], [(3, 0), (3, 1)]]


def test_small_campaigns_are_found_among_more_lone_messages_than_there_are_clusters():
    campaigns = [[(campaign, n) for n in range(3)] for campaign in range(50)]
    mail = [it for campaign in campaigns for it in campaign] + [(lone, 0) for lone in range(50, 800)]
    random.Random(0).shuffle(mail)
    found = grouped(mail)
    assert all(len({campaign for campaign, _ in group}) == 1 for group in found)
    assert sum(campaign in found for campaign in campaigns) >= 45


def test_messages_with_no_terms_are_no_campaign():
    assert cluster([]) == cluster([b"", b"", b""]) == []
