"""A real daemon with `web` on, and plain HTTP requests to it."""

import json
import re
from http.client import HTTPConnection
from typing import NamedTuple

from tests.running import ANY_PORT, Daemon, eventually


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class WebDaemon(Daemon):
    def __init__(self, folder, *flags, **settings):
        super().__init__(folder, *flags, **{"web": ANY_PORT, "maildir": f"{folder}/mail/{{user}}"} | settings)
        (self.folder / "mail").mkdir(exist_ok=True)

    @property
    def link(self):
        return eventually(lambda: re.findall(r"http://\S+#token=\S+", self.log))[-1]

    @property
    def token(self):
        return self.link.partition("#token=")[2]

    def request(self, path, body=None, method=None, token=True, **headers):
        """Headers are given as keywords, with _ for -."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token:
            headers["Authorization"] = f"Bearer {self.token if token is True else token}"
        connection = HTTPConnection(*self.addresses["web"], timeout=60)
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, dict(response.headers), response.read().decode())
        finally:
            connection.close()

    def api(self, call, body=None):
        answer = self.request(f"/api/{call}", body)
        assert answer.status == 200, answer.text
        return answer.json

    def await_verdicts(self, count, query=""):
        """The history is stored in the background."""
        return eventually(lambda: len(found := self.api(f"verdicts{query}")["verdicts"]) >= count and found)
