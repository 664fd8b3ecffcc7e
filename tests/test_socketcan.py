"""The driver and the emulator over the kernel's SocketCAN, and a gamepad, in QEMU: the host may have neither."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, FULL_BINARY, ROOT, SYSTEM, Episode

pytestmark = pytest.mark.all

DEBIAN = SYSTEM / "debian"
LIBRARIES = {"LD_LIBRARY_PATH": f"{DEBIAN}/usr/lib/x86_64-linux-gnu:{DEBIAN}/lib/x86_64-linux-gnu"}
LAUNCH = """
arm.bus = "vcan0"
network.listen = "off"
limits.speed = 1
policies.expert.bundle = "builtin:expert"
tasks.reach = {}
"""


def build_initramfs(root):
    def copy(source, destination):
        (root / destination).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / destination)

    subprocess.run(["cc", "-o", root.parent / "gamepad", ROOT / "tests/virtual_gamepad.c"], check=True)
    programs = {
        "chanter": BINARY,
        "chanter-full": FULL_BINARY,
        "ip": DEBIAN / "bin/ip",
        "gamepad": root.parent / "gamepad",
    }
    for name, program in programs.items():
        libraries = {"LD_LIBRARY_PATH": f"{SYSTEM}/realsense/lib"} if program == FULL_BINARY else LIBRARIES
        copy(program, f"bin/{name}")
        for library in re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", program], env=libraries, text=True)):
            copy(library, library[1:] if "ld-linux" in library else f"lib/{Path(library).name}")
    for module in DEBIAN.glob("lib/modules/**/*.ko"):
        copy(module, f"modules/{module.name}")
    copy(DEBIAN / "bin/busybox", "bin/busybox")
    copy(ROOT / "tests/socketcan_guest.sh", "init")
    (root / "guest.toml").write_text(LAUNCH)
    for folder in ("busybox", "proc", "sys", "dev"):
        (root / folder).mkdir()
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    return subprocess.check_output([DEBIAN / "bin/busybox", "cpio", "-o", "-H", "newc"], input=names.encode(), cwd=root)


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """Each step's exit status and everything that it printed."""
    folder = tmp_path_factory.mktemp("guest")
    (folder / "initramfs").write_bytes(build_initramfs(folder / "root"))
    options = {
        # Guest time follows its instructions, so a slow host cannot make the arm's feedback late.
        "-icount": "shift=0,sleep=off",
        "-accel": "tcg",
        "-m": "1536",
        "-nic": "none",
        "-vga": "none",
        "-kernel": next(DEBIAN.glob("boot/vmlinuz-*")),
        "-initrd": folder / "initramfs",
        "-append": "console=ttyS0 quiet panic=-1",
        "-object": "can-bus,id=bus",
    }
    command = [DEBIAN / "usr/bin/qemu-system-x86_64", "-nographic", "-no-reboot"]
    command += [part for option in options.items() for part in option]
    command += [
        "-L",
        DEBIAN / "usr/share/qemu",
        "-L",
        DEBIAN / "usr/share/seabios",
        *["-device", "kvaser_pci,canbus=bus"] * 2,
    ]
    env = LIBRARIES | {"QEMU_MODULE_DIR": f"{DEBIAN}/usr/lib/x86_64-linux-gnu/qemu"}
    console = subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL, timeout=300).decode(errors="replace")
    print(console)
    found = re.findall(r"STEP (\w+) (\d+) (\S*)", console)
    episode = {"episode": base64.b64decode(re.search(r"EPISODE (\S*)", console)[1])}
    return episode | {name: (int(status), base64.b64decode(text).decode()) for name, status, text in found}


def report(steps, name, status=0):
    assert steps[name][0] == status, steps[name][1]
    return json.loads(next(line for line in steps[name][1].splitlines() if line.startswith("{")))


def test_a_run_reaches_its_goal_is_stopped_and_holds(steps):
    assert report(steps, "doctor")["ok"] and report(steps, "stop") == {"stopped": 1}
    run = report(steps, "run")
    assert run["stopped"] and run["verdict"]["start_distance"] > 0.15 and run["verdict"]["final_distance"] < 0.01
    held = report(steps, "held")
    assert (held["motors_on"], held["folded"], held["problem"]) == (6, False, None)


def test_a_second_chanter_is_refused_but_may_look(steps):
    assert steps["second"][0] == 1 and "another Chanter is using vcan0" in steps["second"][1]
    assert report(steps, "beside")["motors_on"] == 6


def test_the_emergency_stop_overrides_a_run_and_the_arm_is_then_reset_and_parked(steps):
    assert report(steps, "estop")["sent"] and "emergency stop" in report(steps, "stopped_run", 1)["fault"]
    assert report(steps, "reset")["reset"] and report(steps, "park")["moved"]


def test_an_interface_that_is_down_silent_or_cut_is_explained(steps):
    assert "vcan0 is down" in steps["down"][1]
    assert "no status (0x2A1) from the arm" in steps["silent"][1]
    assert "Network is down" in report(steps, "cut_run", 1)["fault"]


def test_doctor_reads_the_bitrate_of_a_real_can_driver(steps):
    assert "can0 is at 500000 bit/s" in steps["slow"][1] and "can0 is up at 1 Mbit/s" in steps["fast"][1]


def test_with_several_interfaces_none_is_guessed(steps):
    assert steps["ambiguous"][0] == 2 and "name the arm's launch file" in steps["ambiguous"][1]


def test_a_gamepad_jogs_the_arm_only_while_its_dead_man_button_is_held(steps):
    Path("episode.mcap").write_bytes(steps["episode"])
    assert report(steps, "gamepad")["episodes"] == 1
    states = Episode("episode.mcap").states
    held = [state["executed"] for state in states if state["control"] == "waiting"]
    assert states[0]["control"] == "teleop" and len(held) >= 5 and all(pose == states[-1]["executed"] for pose in held)
    assert states[-1]["joints"][1] > states[0]["joints"][1] + 0.1
