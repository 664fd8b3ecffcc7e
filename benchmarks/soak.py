"""Half an hour in real time with 640x480 cameras, recording, the console and zenoh subscribers, and every core busy."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import zenoh
from common import BINARY, ROOT, report_of, resident_mb

ENDPOINT = "tcp/127.0.0.1:7592"
SUBSCRIBERS = 3


def main(out: Path, minutes: float) -> None:
    sizes = [f"cameras.{name}.{size}" for name in ("overhead", "wrist") for size in ("width=640", "height=480")]
    flags = [f"--set={setting}" for setting in (*sizes, f"network.listen={ENDPOINT}")]
    command = [BINARY, "run", ROOT / "launch/demo.toml", "--json", "--out", out, f"--seconds={60 * minutes}", *flags]
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stderr
    address = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line.decode())))
    config = {"mode": "client", "connect": {"endpoints": [ENDPOINT]}, "scouting": {"multicast": {"enabled": False}}}
    sessions = [zenoh.open(zenoh.Config.from_json5(json.dumps(config))) for _ in range(SUBSCRIBERS)]
    heard: list[None] = []
    for session in sessions:
        session.declare_subscriber("chanter/*/state", lambda _: heard.append(None))

    # As the page does: the state and each camera, ten times a second.
    opener, memory = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    requests = [
        address.replace("/?", f"/{path}") + "&page=soak" for path in ("state?", "camera?camera=0&", "camera?camera=1&")
    ]
    while process.poll() is None:
        time.sleep(0.1)
        try:
            memory.append(resident_mb(process.pid))
            for request in requests:
                opener.open(request).read()
        except OSError:
            pass  # It has not begun, or has ended.
    report, sixth = report_of(process), len(memory) // 6
    for session in sessions:
        session.close()  # type: ignore[no-untyped-call]
    print(f"{report['ticks']} ticks with {report['scheduling']} scheduling; {report['missed_ticks']} missed, ", end="")
    print(f"{report['starved_ticks']} starved; {len(heard) / SUBSCRIBERS:.0f} states for each subscriber")
    print(f"lateness, ms: servo {report['servo_lateness_ms']}, tick {report['tick_lateness_ms']}")
    print("the peak of each sixth, MB:", [round(max(memory[part * sixth :][:sixth])) for part in range(6)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="processes that spin (default: one a core)")
    options = parser.parse_args()
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(options.busy)]
    try:
        with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
            main(Path(folder, "run"), options.minutes)
    finally:
        for competitor in busy:
            competitor.kill()
