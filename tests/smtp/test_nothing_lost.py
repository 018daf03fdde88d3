from benchmarks import nothing_lost


def test_nothing_is_lost_while_the_daemon_is_killed_and_the_next_hop_fails(tmp_path):
    tally = nothing_lost.run(tmp_path, count=600, connections=10, kills=3)
    assert (tally.accepted, tally.rightly_bounced, tally.failed) == (593, 7, False)
    assert tally.retries
