"""Short runs of the benchmarks for years of running, undo and several hosts."""

from benchmarks import several_hosts, undoing, years
from spamd.replay.corpus import Corpus, IndexLine
from tests import mailbag
from tests.store.databases import new_settings
from tests.store.teaching import mail


def test_the_state_levels_off_over_ten_quarters(tmp_path):
    corpus = Corpus([IndexLine(str(n), bool(n % 2)) for n in range(200)], lambda name: mail(int(name)))
    sizes = [end.state_bytes for end in years.quarters(corpus, new_settings(tmp_path), 10, upkeeps=1)]
    assert sizes[-1] <= years.LEVEL * max(sizes[4:6]), sizes


def test_undone_drags_leave_no_trace_and_a_rescan_does_not_learn_them(tmp_path):
    earlier, later = ([(mail(n), bool(n % 2)) for n in numbers] for numbers in (range(80), range(80, 84)))
    dragged, probes = [mailbag.ham(n) for n in range(100, 140)], [mail(n) for n in range(200, 300)]
    result = undoing.measure(tmp_path, earlier, dragged, later, probes)
    assert result.agreed_before < result.agreed_after == 1
    assert result.relearned == 0


def test_three_hosts_share_one_model_and_outlive_a_kill_and_a_crash(tmp_path):
    with several_hosts.three_hosts(tmp_path) as hosts:
        hosts.time_drag()
        hosts.suffer(hosts.daemons[0].kill, hosts.daemons[0].start, 3)
        several_hosts.crash_postgres(hosts, 3)
        hosts.check()
