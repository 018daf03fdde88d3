"""Debian's Rspamd with Redis: its Bayes classifier as packaged, and no other module."""

import json
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.peers.isolation import free_port, server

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


class Rspamd:
    name = "Rspamd"

    def __init__(self, scanner: int, controller: int, processes: list[psutil.Process]) -> None:
        self.address = ("127.0.0.1", scanner)
        self.processes = processes
        self._controller = controller
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    @classmethod
    @contextmanager
    def running(cls, folder: Path) -> Iterator["Rspamd"]:
        folder.mkdir()
        redis, scanner, controller = free_port(), free_port(), free_port()
        config = folder / "rspamd.conf"
        config.write_text(_CONFIG.format(folder=folder, redis=redis, scanner=scanner, controller=controller))
        with (
            server(
                ["redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--save", ""], redis
            ) as store,
            server(
                ["rspamd", "--no-fork", "--insecure", "--config", str(config)], scanner, controller
            ) as main,
        ):
            yield cls(scanner, controller, [main, store])

    def judge(self, raw: bytes) -> tuple[bool, float]:
        """Spam if BAYES_SPAM is set; the score is the probability that it gives."""
        with self._open(f"http://127.0.0.1:{self.address[1]}/checkv2", raw) as answer:
            symbols = json.loads(answer.read().decode(errors="replace")).get("symbols", {})
        for name, sign in (("BAYES_SPAM", 1), ("BAYES_HAM", -1)):
            if name in symbols:
                return sign > 0, 0.5 + sign * (float(symbols[name]["options"][0].rstrip("%")) / 100 - 0.5)
        return False, 0.5

    def learn(self, raw: bytes, spam: bool) -> None:
        url = f"http://127.0.0.1:{self._controller}/learn{'spam' if spam else 'ham'}"
        with suppress(urllib.error.HTTPError):  # It refuses a copy, and a message of too few words.
            self._open(urllib.request.Request(url, raw, {"Learn-Type": "bulk"})).close()
