"""What a server on loopback adds to an answer, with two 640x480 cameras at 10 Hz."""

import json
import subprocess
import tempfile
from pathlib import Path

from common import BINARY, result
from preprocessing import small_bundles

SECONDS = 15


def answer_ms(bundle: str, **settings: object) -> float:
    flags = [f"--set=policies.bench.{key}={value}" for key, value in ({"replan_ticks": 1} | settings).items()]
    return float(result("bench", bundle, "--seconds", SECONDS, *flags)["stages_ms"]["answer"]["p50"])


def main(scratch: Path) -> None:
    result("certificates", scratch / "keys", "127.0.0.1")
    for bundle in ("builtin:intact-reach", "builtin:cofactvla-mini", *map(str, small_bundles(scratch))):
        local = answer_ms(bundle)
        for protocol in ("tcp", "tls"):
            keys = {"certificates": scratch / "keys/station"} if protocol == "tls" else {}
            flags = [f"--listen={protocol}/127.0.0.1:7591", *(f"--certificates={scratch}/keys/server" for _ in keys)]
            with subprocess.Popen([str(BINARY), "serve", bundle, "--json", *flags], stdout=subprocess.PIPE) as server:
                assert server.stdout
                try:
                    remote = answer_ms(bundle, server=json.loads(server.stdout.readline())["listen"], **keys)
                finally:
                    server.terminate()
            print(
                f"{Path(bundle).name}: {local:.2f} ms here, and {remote - local:.2f} ms more over {protocol}",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
