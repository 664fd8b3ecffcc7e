"""`--rehearse` on launch files for a real rig, on a machine that has none of its devices."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from harness import ROOT, Episode, chanter, ledger, result, sets, wait_for
from wiretap import Terminal

START = [0.1, 1.2, -1.0, 0, 1.0, 0, 0.06]
POLICY = '[policies.mine]\nbundle = "builtin:intact-reach"\n'
# The shipped limit of 0.5 rad/s would only make these slow.
QUICK = {"limits.speed": 2, "limits.acceleration": 5}


def write_rig(rest="", bus="can0"):
    """piper.toml as a lab fills it in."""
    text = Path("piper.toml").read_text().replace('bus = "can0"', f'bus = "{bus}"')
    Path("lab.toml").write_text(f"{text}start = {START}\nseconds = 1\n{rest}")
    return "lab.toml"


def test_doctor_passes_on_the_shipped_file_and_says_that_it_checked_no_real_rig():
    checks = {check["name"]: check for check in result("doctor", "piper.toml", "--rehearse", *sets())["checks"]}
    assert checks["rehearsal"]["status"] == "warn" and "(emulated)" in checks["firmware"]["detail"]
    assert "0 motors on" in checks["arm"]["detail"] and not any(one["status"] == "fail" for one in checks.values())


def test_a_run_asks_first_goes_to_the_tasks_start_and_leaves_the_real_arm_alone(wiretap, start):
    cv2.imwrite("goal.png", np.full([480, 640, 3], [200, 100, 50], np.uint8))
    launch = write_rig(f'goal = {{ overhead = "goal.png" }}\n{POLICY}', f"slcan:{wiretap.path}")
    command = ["run", launch, "--rehearse", "--seconds", 0.5, *sets(QUICK)]
    assert "--yes" in chanter(*command, status=2).stderr

    terminal = Terminal(start, *command, "--json")
    terminal.expect("will need their own on the real rig: reach")
    terminal.answer("[y/N]", "y")
    out = Path(terminal.result()["out"])
    assert out.parent.name == "rehearsals" and not Path("runs").exists() and wiretap.sent == []

    episode = Episode(next(out.rglob("*.mcap")))
    assert episode.states[0]["joints"] == pytest.approx(START[:6], abs=0.03)
    assert json.loads(episode.metadata["chanter.episode"]["context"])["arm"] == "emulated"
    # The goal that the file gives is kept, and only the missing one is drawn.
    goals = [episode.topics[f"/goal/{camera}/image"][0].data for camera in ("overhead", "wrist")]
    spreads = [np.ptp(cv2.imdecode(np.frombuffer(goal, np.uint8), cv2.IMREAD_GRAYSCALE)) for goal in goals]
    assert spreads[0] < 5 < spreads[1]


def test_a_mistake_in_the_file_is_refused_as_it_will_be_on_the_real_rig():
    Path("lab.toml").write_text(Path("piper.toml").read_text() + POLICY)
    assert "has no start" in chanter("trials", "lab.toml", "--rehearse", *sets(), status=2).stderr


def test_a_study_has_the_operators_prompts_and_never_becomes_the_real_one(start, wiretap):
    for camera in ("overhead", "wrist"):
        cv2.imwrite(f"{camera}.png", np.full([480, 640, 3], [200, 100, 50], np.uint8))
    task = 'setup = "The cup on its saucer."\ngoal = { overhead = "overhead.png", wrist = "wrist.png" }\n'
    launch = write_rig(f"{task}{POLICY}[trials]\nlayouts = 2\n", f"slcan:{wiretap.path}")
    terminal = Terminal(start, "trials", launch, "--rehearse", "--json", *sets(QUICK))
    for words, key in [("turn the motors on", "y"), ("Open the gripper", "o"), ("Move the arm to the start", "h")]:
        terminal.expect(words)
        terminal.type(key)
    for words, key in [("The cup on its saucer.", ""), ("Hands clear", "\n"), ("Score trial", ""), ("Quit;", "s")]:
        terminal.expect(words)
        terminal.type(key)
    [out] = Path("rehearsals").iterdir()
    wait_for(lambda: any(line["event"] == "trial" for line in ledger(out)), "the score")
    chanter("stop", launch)
    terminal.process.communicate()
    assert not Path("runs").exists() and not wiretap.sent

    real = Terminal(start, "trials", launch, "--out", out, *sets(QUICK))
    real.expect("has another plan")
    real.expect("rehearsal")
    result("report", out, "--unblind")
    pages = "".join(page.read_text() for page in out.glob("report/*.html"))
    assert "in simulation" in pages and "AgileX" not in pages


@pytest.mark.parametrize("device", ["shared_bus", "piper:can7", "dynamixel:absent"])
def test_the_keyboard_takes_the_place_of_a_leader_that_cannot_steer_the_emulator(start, device):
    launch = write_rig(f'[teleop]\ndevice = "{device}"\nepisode_seconds = 1\n')
    terminal = Terminal(start, "teleop", launch, "--rehearse", "--yes", "--json", *sets(QUICK))
    terminal.expect(f'The keyboard takes the place of teleop.device "{device}"')
    terminal.expect("RECORDING")
    terminal.type("u")
    terminal.expect("then n")
    terminal.type("q")
    [recorded] = terminal.result()["recorded"]
    poses = [state["joints"] for state in Episode(recorded).states]
    assert recorded.startswith("rehearsals/lab-reach/") and np.ptp(poses, axis=0).max() > 0.005


@pytest.mark.all
def test_a_calibration_is_rehearsed_and_one_of_real_cameras_is_left_out():
    command = ["calibrate", "piper.toml", "--rehearse", "--camera", "wrist", "--poses", 8, "--yes", *sets(QUICK)]
    made = Path(result(*command)["calibration"])
    assert made.parts[0] == "rehearsals"
    doctor = ["doctor", "piper.toml", "--rehearse", *sets({"calibration": made})]
    assert any(check["name"] == "calibration" and check["status"] == "ok" for check in result(*doctor)["checks"])

    made.write_text(made.read_text().replace('"sim"', '"realsense:000000000002"'))
    done = chanter(*doctor)
    assert "The calibration only places" in done.stderr and " calibration " not in done.stdout
    assert "are simulated" in chanter("calibrate", "piper.toml", "--from", made.parent, status=2).stderr


def test_a_study_with_markers_is_rehearsed_with_the_real_cameras_calibration():
    made = Path(result("calibrate", ROOT / "launch/calibration.toml", "--poses", 8, *sets())["calibration"])
    made.write_text(made.read_text().replace('"sim"', '"realsense:000000000001"'))
    launch = write_rig(f'objects = ["apple"]\narea = [0.2, -0.1, 0.35, 0.1]\n{POLICY}')
    assert result("trials", launch, "--rehearse", "--dry-run", *sets({"calibration": made}))["planned"] == 25
