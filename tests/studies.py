"""A blind study of two policies on an emulated arm, and the console's side of it without a browser."""

import json
import re
import urllib.error
import urllib.request
from pathlib import Path

from harness import ledger, wait_for

SECRETS = ("secret", "builtin", "intact", "expert")
INSTRUCTION = "reach <img src=x onerror=\"document.title='broken'\"> & café"


def write_blind_study(seconds=1, layouts=1, rest=""):
    Path("blind.toml").write_text(f"""
arm.bus = "sim"
cameras.overhead = {{ source = "sim", width = 320, height = 240 }}
cameras.wrist = {{ source = "sim", width = 320, height = 240 }}
policies.secret_a = {{ bundle = "builtin:intact-reach" }}
policies.secret_b = {{ bundle = "builtin:expert", delay_ms = 300 }}
trials = {{ layouts = {layouts}, judge = "operator" }}
conditions.standard.setup = "Clear the table."
[tasks.reach]
instruction = {json.dumps(INSTRUCTION)}
seconds = {seconds}
milestones = ["set off", "came near"]
{rest}""")
    return "blind.toml"


def events(folder="out"):
    return [line["event"] for line in ledger(folder)]


def address_of(process):
    """The console's, from the log."""
    return next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))


class Page:
    def __init__(self, address):
        self.base, self.token = address.split("/?token=")
        self.received = []

    def request(self, path, method="GET", headers=None, **fields):
        query = "&".join(f"{key}={value}" for key, value in ({"token": self.token, "page": "a"} | fields).items())
        request = urllib.request.Request(f"{self.base}/{path}?{query}", method=method, headers=headers or {})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                self.received.append(answer.read())
                return answer.status
        except urllib.error.HTTPError as error:
            return error.code

    def look(self):
        assert self.request("state") == 200
        return json.loads(self.received[-1])

    def expect(self, words):
        return wait_for(lambda: words in (shown := self.look())["prompt"]["heading"] and shown, words)

    def answer(self, words, key):
        shown = self.expect(words)
        assert self.request("press", "POST", step=shown["step"], key=ord(key)) == 204
        return shown

    def go_to_set_up(self):
        """Says yes to each step on the way."""

        def is_there():
            shown = self.look()
            for action in shown["prompt"]["actions"][:1]:
                if action["key"] in "yoh":
                    self.request("press", "POST", step=shown["step"], key=ord(action["key"]))
            return "Set up" in shown["prompt"]["heading"] and shown

        return wait_for(is_there, "the set-up")
