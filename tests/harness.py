"""Running the real binary, and reading what it leaves with other people's libraries."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

from chanter_models.cli import main as models_main
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory

ROOT = Path(__file__).parents[1]
TARGET = ROOT / "target"
# A copy, because `cargo install` replaces the one that was built.
BINARY = TARGET / "chanter-under-test"
# With every cargo feature.
FULL_BINARY = TARGET / "chanter-full"
# The benchmarks lend some of their parts to tests.
os.environ["CHANTER"] = str(BINARY)
SYSTEM = TARGET / "system"
VECTORS = ROOT / "tests/vectors/intact_tiny"
VLA_VECTORS = ROOT / "tests/vectors/cofactvla_tiny"
SMALL = {
    f"cameras.{name}.{side}": size for name in ("overhead", "wrist") for side, size in [("width", 96), ("height", 72)]
}
SCRIPTED = SMALL | {"teleop.device": "scripted"}


def release_wheel():
    """`tests/run --all` builds it."""
    (wheel,) = TARGET.glob("dist/*.whl")
    return wheel


def chanter(*arguments, status=0, env=None, binary=BINARY):
    command = [binary, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=os.environ | (env or {}), timeout=600
    )
    assert done.returncode == status, done.stderr
    return done


def result(*arguments, **options):
    return json.loads(chanter(*arguments, "--json", **options).stdout)


def sets(settings=None):
    """Launch overrides as flags. The network is off unless they say otherwise."""
    settings = {"network.listen": "off"} | (settings or {})
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def models(*arguments):
    """`chanter-models` in this process, which saves importing PyTorch each time."""
    return models_main([str(argument) for argument in arguments])


def export(checkpoint, bundle, *options):
    return models("export", checkpoint, bundle, *options)


def edit_json(path, change):
    contents = json.loads(Path(path).read_text())
    change(contents)
    Path(path).write_text(json.dumps(contents))


def vla_case(name="full_basic", **changes):
    case = json.loads((VLA_VECTORS / f"cases/{name}.json").read_text())
    case["images"] = {camera: str(VLA_VECTORS / "cases" / file) for camera, file in case["images"].items()}
    return case | changes


def infer(bundle, case, **options):
    """The answer, or with a `status` the error."""
    Path("case.json").write_text(json.dumps(case))
    return chanter("infer", bundle, "case.json", **options).stderr if options else result("infer", bundle, "case.json")


def free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp/127.0.0.1:{probe.getsockname()[1]}"


def wait_for(condition, what):
    """The limit only keeps a failure from hanging; it is no claim about speed."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def wait_for_ticks(episode):
    """Until some have been flushed to a recording."""
    wait_for(lambda: Path(episode).exists() and b'"mode":"running"' in Path(episode).read_bytes(), "ticks")


def ledger(folder):
    return [json.loads(line) for line in Path(folder, "trials.jsonl").read_text().splitlines()[1:]]


def outcomes(folder):
    """The ledger without what depends on the machine's speed or its clock."""
    return [trial | {"inference_ms": None, "time": None} for trial in ledger(folder)]


class Episode:
    def __init__(self, path):
        self.topics, self.schemas = {}, {}
        decoders = DecoderFactory()
        with Path(path).open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            self.metadata = {record.name: record.metadata for record in reader.iter_metadata()}
            self.attachments = {record.name: record.data for record in reader.iter_attachments()}
            for schema, channel, message in reader.iter_messages():
                decode = decoders.decoder_for(channel.message_encoding, schema) or json.loads
                self.topics.setdefault(channel.topic, []).append(decode(message.data))
                self.schemas[channel.topic] = schema
        self.states = self.topics.get("/state", [])
