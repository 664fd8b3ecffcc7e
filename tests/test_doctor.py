import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, ROOT, chanter, result, sets
from PIL import Image


def details(report, status):
    return {check["name"]: check["detail"] for check in report["checks"] if check["status"] == status}


def test_a_sound_rig_passes_and_nothing_moves(wiretap):
    report = result("doctor", "demo.toml", "--snapshots", "seen", *wiretap.bus)
    wiretap.assert_only_queries_were_sent()
    expected = {
        "bus",
        "firmware",
        "model",
        "limits",
        "gripper",
        "camera wrist",
        "disk",
        "network",
        "policy intact",
        "memory",
    }
    assert report["ok"] and expected <= set(details(report, "ok"))
    assert "cpu runs every node of encode, direct, predict" in json.dumps(report)
    assert Image.open("seen/overhead.png").size == (320, 240)


def test_each_failure_is_found_in_one_pass_and_comes_with_its_fix(wiretap):
    wiretap.tamper = lambda line: b"t47E80000000000000000\r" if line.startswith(b"t47E") else line
    broken = {
        "arm.model": "piper_l",
        "policies.intact.provider": "tensorrt",
        "cameras.side": '{source = "realsense:123", mount = "overhead"}',
        "trials.layouts": 100_000,
        "tasks.reach.seconds": 3600,
    }
    failed = details(result("doctor", "demo.toml", *wiretap.bus, *sets(broken), status=1), "fail")
    fixes = {
        "model": 'Set arm.model = "piper"',
        "gripper": "chanter arm configure --gripper-range-mm",
        "camera side": "--features realsense",
        "disk": "give --out another disk",
        "policy intact": "chanter setup --gpu",
    }
    assert set(failed) == set(fixes) and all(fix in failed[name] for name, fix in fixes.items())


def test_a_fault_that_the_arm_reports_is_shown(wiretap):
    chanter("arm", "estop", *wiretap.bus)
    assert "chanter arm reset" in details(result("doctor", "expert.toml", *wiretap.bus, status=1), "fail")["arm"]


def test_collision_detection_that_is_off_is_a_warning_until_it_is_configured(wiretap):
    def collisions(status):
        return details(result("doctor", "expert.toml", *wiretap.bus), status)["collisions"]

    assert "off for every joint" in collisions("warn") and "--collision-level" in collisions("warn")
    chanter("arm", "configure", "--collision-level", 3, *wiretap.bus)
    assert "[3, 3, 3, 3, 3, 3]" in collisions("ok")
    wiretap.tamper = lambda line: b"t47B80300030300030000\r" if line.startswith(b"t47B") else line
    assert "off for joints 2, 5," in collisions("warn")


def test_bundles_too_large_for_memory_are_not_loaded():
    shutil.copytree(ROOT / "policies/bundles/intact-reach", "huge")
    os.truncate("huge/encode.onnx", 2**40)
    failed = details(result("doctor", "demo.toml", *sets({"policies.intact.bundle": "huge"}), status=1), "fail")
    assert list(failed) == ["memory"] and "split the study" in failed["memory"]


@pytest.mark.parametrize("command", [["doctor"], ["run", "--seconds", "0.2"]])
def test_missing_real_time_permission_is_said_and_recorded(command):
    # Root is allowed whatever its limit, until it gives up the capability.
    drop = ["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*drop, BINARY, *command, "expert.toml", "--json", *sets()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0)),
        capture_output=True,
        text=True,
        check=True,
    )
    report = json.loads(done.stdout)
    assert "chanter deploy" in (done.stderr if "ticks" in report else details(report, "warn")["real time"])
    assert report.get("scheduling", "normal") == "normal"


def test_a_real_camera_needs_a_goal_image_before_anything_opens():
    Path("lab.toml").write_text(Path("piper.toml").read_text() + '[policies.p]\nbundle = "builtin:intact-reach"\n')
    assert "episodes goal" in chanter("run", "lab.toml", "--yes", status=2).stderr
    assert "episodes goal" in chanter("trials", "lab.toml", status=2).stderr
