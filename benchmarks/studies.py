"""The console's stop button, a 2,400-trial study, and the report on ten times that."""

import http.client
import json
import os
import pty
import re
import subprocess
import sys
import tempfile
import time
import tty
from pathlib import Path
from typing import Any

import numpy as np
from common import BINARY, ROOT, relay, result

STOPS = 100
# The targets of joints 1 and 2.
TARGET = re.compile(rb"t1558([0-9A-F]{16})")


class Bench:
    """An operated study on an emulated arm, with this process between the two."""

    def __init__(self, host: int, arm: int, address: str) -> None:
        self.ends, self.targets = (host, arm), [(0.0, b"")]
        port, self.token = re.findall(r":(\d+)/\?token=(\w+)", address)[0]
        self.connection = http.client.HTTPConnection("127.0.0.1", int(port))

    def relay(self, seconds: float) -> None:
        for now, data in relay(*self.ends, time.monotonic() + seconds):
            self.targets += [(now, target) for target in TARGET.findall(data)]

    def ask(self, method: str, path: str, fields: str = "") -> Any:
        self.connection.request(method, f"/{path}?token={self.token}&page=a{fields}")
        return json.loads(self.connection.getresponse().read() or "null")

    def stop_once(self, random: np.random.Generator) -> float | None:
        """Does what the console asks next. If that moves the arm, stops it, and gives the wait for its last change."""
        self.relay(0.03)
        shown = self.ask("GET", "state")
        keys = [action["key"] for action in shown["prompt"]["actions"] if action["key"] in "yoh"]
        if "Set up" in shown["prompt"]["heading"]:
            raise SystemExit("the arm reached the start before the last stop")
        if not keys:
            return None
        self.ask("POST", "press", f"&step={shown['step']}&key={ord(keys[0])}")
        if keys[0] != "h":
            return None
        while len({target for _, target in self.targets[-4:]}) < 4:
            self.relay(0.005)
        self.relay(0.01 * random.random())
        pressed = time.monotonic()
        self.ask("POST", "stop")
        self.relay(0.15)
        return next(at for at, target in self.targets if at > pressed and target == self.targets[-1][1]) - pressed


def stop_button(scratch: Path) -> None:
    host, terminal = pty.openpty()
    tty.setraw(terminal)
    (scratch / "stops.toml").write_text(
        f'arm.bus = "slcan:{os.ttyname(terminal)}"\nnetwork.listen = "off"\nlimits.speed = 0.3\n'
        'tasks.reach = {}\npolicies.expert.bundle = "builtin:expert"\ncameras.overhead.source = "sim"'
    )
    quiet, pipe = subprocess.DEVNULL, subprocess.PIPE
    with subprocess.Popen([BINARY, "emulate"], stdout=pipe, stderr=quiet) as emulator:
        assert emulator.stdout
        arm = os.open(emulator.stdout.readline().strip(), os.O_RDWR | os.O_NOCTTY)
        log = scratch / "log"
        command = [BINARY, "trials", scratch / "stops.toml", "--out", scratch / "stops"]
        with (
            log.open("w") as file,
            subprocess.Popen([*map(str, command)], stdin=quiet, stdout=quiet, stderr=file) as chanter,
        ):
            while "token=" not in log.read_text() and chanter.poll() is None:
                list(relay(host, arm, time.monotonic() + 0.05))
            bench, random, waits = Bench(host, arm, log.read_text()), np.random.default_rng(0), list[float]()
            try:
                while len(waits) < STOPS:
                    waits += filter(None, [bench.stop_once(random)])
            finally:
                chanter.terminate()
                emulator.terminate()
    p50, p99, most = np.percentile(waits, [50, 99, 100]) * 1000
    print(f"stop request to the hold on the bus: p50 {p50:.1f}, p99 {p99:.1f}, max {most:.1f} ms", flush=True)


def large_study(scratch: Path) -> None:
    began, study, larger = time.monotonic(), scratch / "study", scratch / "larger"
    trials = result("trials", ROOT / "launch/demo.toml", "--out", study, "--set", "trials.layouts=480")["trials"]
    print(f"{trials} trials: {time.monotonic() - began:.0f} s", flush=True)

    # The pictures of a study that large are smaller, so they come from the start of one.
    command = [BINARY, "trials", ROOT / "launch/demo.toml", "--out", larger, "--set", "trials.layouts=4800"]
    with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(5)
        process.kill()
    header, *lines = (larger / "trials.jsonl").read_text().splitlines()
    entries = [json.loads(line) for line in lines[: len(lines) // 5 * 5 - 5]]
    copies = (entries[index % len(entries)] | {"attempt": index, "layout": index // 5} for index in range(10 * trials))
    (larger / "trials.jsonl").write_text("".join(f"{line}\n" for line in [header, *map(json.dumps, copies)]))
    began = time.monotonic()
    page = Path(result("report", larger)["report"])
    print(f"the report on {10 * trials}: {time.monotonic() - began:.1f} s, {page.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        for part in (stop_button, large_study):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(folder))
