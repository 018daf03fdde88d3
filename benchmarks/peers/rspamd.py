"""Debian's Rspamd with Redis: its Bayes classifier alone, or its packaged rules."""

import json
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from benchmarks.peers.isolation import cpu, free_port, server

_CONFIG = """
options {{ pidfile = "{folder}/pid"; tempdir = "{folder}"; hs_cache_dir = "{folder}"; filters = "";
  history_file = "{folder}/history"; stats_file = "{folder}/stats";
  url_tld = "$SHAREDIR/effective_tld_names.dat"; dns {{ nameserver = ["127.0.0.1"]; }} }}
logging {{ type = "file"; filename = "{folder}/log"; level = "error"; }}
actions {{ reject = 15; add_header = 6; }}
group "statistics" {{ symbols {{ BAYES_SPAM {{ weight = 5.1; }} BAYES_HAM {{ weight = -3; }} }} }}
classifier "bayes" {{
  tokenizer {{ name = "osb"; }} cache {{ }} backend = "redis"; servers = "127.0.0.1:{redis}"; timeout = 60;
  new_schema = true; min_tokens = 11; min_learns = 1;
  statfile {{ symbol = "BAYES_HAM"; spam = false; }} statfile {{ symbol = "BAYES_SPAM"; spam = true; }}
}}
worker "normal" {{ bind_socket = "127.0.0.1:{scanner}"; count = 1; task_timeout = 60; }}
worker "controller" {{ bind_socket = "127.0.0.1:{controller}"; secure_ip = "127.0.0.1"; }}
"""
_QUIET = {
    "logging.inc": 'level = "error";',
    **dict.fromkeys(("worker-controller.inc", "worker-proxy.inc", "fuzzy_check.conf"), "enabled = false;"),
}
"""Fuzzy checks need Rspamd's own servers."""
_NO_DNS = 'dns { nameserver = ["127.0.0.1"]; timeout = 0.001; retransmits = 1; }'
_NEED_THE_NETWORK = ("rbl", "asn", "spf", "dkim", "dmarc", "arc", "hfilter", "once_received", "greylist")


@contextmanager
def packaged(folder: Path, overrides: Mapping[str, str], *ports: int) -> Iterator[psutil.Process]:
    """With its packaged settings, but for these files in override.d."""
    (folder / "override.d").mkdir(parents=True)
    for name, text in (_QUIET | dict(overrides)).items():
        (folder / "override.d" / name).write_text(text + "\n")
    places = [f"--var={name}={folder}" for name in ("LOCAL_CONFDIR", "RUNDIR", "LOGDIR")]
    places.append(f"--var=DBDIR={folder.parent}")  # So its patterns are compiled only once.
    with server(["rspamd", "--no-fork", "--insecure", *places], *ports) as main:
        spent = -1.0
        while (now := cpu([main])) - spent > 0.05:  # It is slower until its patterns are compiled.
            spent = now
            time.sleep(3)
        yield main


def _redis(port: int) -> AbstractContextManager[psutil.Process]:
    return server(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port)


class Rspamd:
    name = "Rspamd, Bayes only"

    def __init__(self, scanner: int, controller: int, processes: list[psutil.Process]) -> None:
        self.address = ("127.0.0.1", scanner)
        self.processes = processes
        self.used_bayes = False
        self._controller = controller
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    @classmethod
    @contextmanager
    def running(cls, folder: Path) -> Iterator[Self]:
        folder.mkdir()
        redis, scanner, controller = free_port(), free_port(), free_port()
        config = folder / "rspamd.conf"
        config.write_text(_CONFIG.format(folder=folder, redis=redis, scanner=scanner, controller=controller))
        with (
            _redis(redis) as store,
            server(
                ["rspamd", "--no-fork", "--insecure", "--config", str(config)], scanner, controller
            ) as main,
        ):
            yield cls(scanner, controller, [main, store])

    def judge(self, raw: bytes) -> tuple[bool, float]:
        """Spam if BAYES_SPAM is set; the score is the probability that it gives."""
        symbols = self._check(raw).get("symbols", {})
        for name, sign in (("BAYES_SPAM", 1), ("BAYES_HAM", -1)):
            if name in symbols:
                return sign > 0, 0.5 + sign * (float(symbols[name]["options"][0].rstrip("%")) / 100 - 0.5)
        return False, 0.5

    def learn(self, raw: bytes, spam: bool) -> None:
        url = f"http://127.0.0.1:{self._controller}/learn{'spam' if spam else 'ham'}"
        with suppress(urllib.error.HTTPError):  # It refuses a copy, and a message of too few words.
            self._open(urllib.request.Request(url, raw, {"Learn-Type": "bulk"})).close()

    def _check(self, raw: bytes) -> Any:
        with self._open(f"http://127.0.0.1:{self.address[1]}/checkv2", raw) as answer:
            found = json.loads(answer.read().decode(errors="replace"))
        self.used_bayes |= any(name.startswith("BAYES_") for name in found.get("symbols", ()))
        return found


class RspamdWithRules(Rspamd):
    name = "Rspamd, local rules and Bayes"

    @classmethod
    @contextmanager
    def running(cls, folder: Path) -> Iterator[Self]:
        redis, scanner, controller = free_port(), free_port(), free_port()
        overrides = {
            "options.inc": f"{_NO_DNS} disable_monitoring = true;",
            "worker-normal.inc": f'bind_socket = "127.0.0.1:{scanner}"; count = 1; task_timeout = 60s;',
            "worker-controller.inc": f'bind_socket = "127.0.0.1:{controller}"; secure_ip = "127.0.0.1";',
            "classifier-bayes.conf": f'servers = "127.0.0.1:{redis}"; timeout = 60; min_learns = 1;',
            "groups.conf": "symbols { DATE_IN_PAST { weight = 0; } }",  # All replayed mail is old.
        } | {f"{name}.conf": "enabled = false;" for name in _NEED_THE_NETWORK}
        with _redis(redis) as store, packaged(folder, overrides, scanner, controller) as main:
            yield cls(scanner, controller, [main, store])

    def judge(self, raw: bytes) -> tuple[bool, float]:
        found = self._check(raw)
        return found["action"] not in ("no action", "greylist"), found["score"]
