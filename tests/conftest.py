import contextlib
import gc
import json
import os
import shutil
import signal
import subprocess

import pytest
from harness import BINARY, SYSTEM, TARGET, VECTORS, VLA_VECTORS, chanter, export, free_endpoint, sets
from wiretap import Wiretap

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_OFFLINE"] = "1"
# ONNX Runtime is installed on first use, as for a user, but inside the build folder.
os.environ["XDG_DATA_HOME"] = str(TARGET / "test-data")
os.environ.pop("ORT_DYLIB_PATH", None)
# Hugging Face's client overflows on a timeout of more than 24 days, which some hosts set to mean none.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "10")), 86_400))
# A background job inherits an ignored SIGINT or SIGHUP, which Chanter would leave ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
os.environ["PATH"] = f"{SYSTEM}/bin:{os.environ['PATH']}"
# Several workers share the cores.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        # Another run may be using the earlier copy, which therefore cannot be written over.
        shutil.copy(TARGET / "checked/chanter", TARGET / f"chanter-{os.getpid()}").replace(BINARY)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Every test starts in an empty folder with the example launch files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    chanter("init")


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory):
    """The authors' reference checkpoint, exported. Do not change it."""
    bundle = tmp_path_factory.mktemp("tiny") / "bundle"
    assert export(VECTORS / "checkpoint", bundle) == 0
    return bundle


@pytest.fixture(scope="session")
def vla_bundle(tmp_path_factory):
    """The reference CofactVLA checkpoint, exported. Do not change it."""
    bundle = tmp_path_factory.mktemp("vla") / "bundle"
    assert export(VLA_VECTORS / "checkpoint", bundle) == 0
    return bundle


@pytest.fixture
def start():
    """Starts the binary in the background, and kills whatever is left at the end."""
    processes, usual = [], os.getpriority(os.PRIO_PROCESS, 0)

    def start(*arguments, through=(), binary=BINARY, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        processes.append(subprocess.Popen([*through, binary, *map(str, arguments)], text=True, **pipes))
        return processes[-1]

    # What is started runs in real time, so neither another worker nor the collector may hold up a relay here.
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -15)
    gc.disable()
    yield start
    for process in processes:
        process.kill()
        process.wait()
    gc.enable()
    os.setpriority(os.PRIO_PROCESS, 0, usual)


@pytest.fixture
def emulator(start, request):
    """A running `chanter emulate`, with its terminal as `path`. An indirect parameter gives it flags."""
    process = start("emulate", *getattr(request, "param", ()))
    process.path = process.stdout.readline().strip()
    return process


@pytest.fixture
def wiretap(emulator):
    """The emulator behind a tap, with `bus` as the flags that select it."""
    tap = Wiretap(emulator.path)
    tap.bus = sets({"arm.bus": f"slcan:{tap.path}", "limits.speed": 1})
    yield tap
    tap.unplug()


@pytest.fixture
def serve(start):
    def serve(bundle="builtin:intact-reach", endpoint=None, *flags, **options):
        process = start("serve", bundle, "--listen", endpoint or free_endpoint(), "--json", *flags, **options)
        process.endpoint = json.loads(process.stdout.readline() or process.stderr.read())["listen"]
        return process

    return serve
