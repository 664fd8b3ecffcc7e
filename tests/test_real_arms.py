"""What real PiPERs do: they differ in geometry, rest outside their limits, and fall silent as leaders."""

import json
import math
import multiprocessing
import select
import struct
import time
from pathlib import Path

import numpy as np
import pytest
from harness import SMALL, Episode, chanter, result, sets, wait_for
from leaders import PiperLeader
from wiretap import Terminal

ENABLE_ALL = {0x471: bytes([7, 2, 0, 0, 0, 0, 0, 0])}
HIGH_FOLLOW = {0x151: bytes([1, 1, 100, 0xAD, 0, 0, 0, 0])}


class RestingLeader(PiperLeader):
    """Sends only while it is moved, and for a squeeze sends the gripper's frame alone."""

    def __init__(self, pose):
        self.sent_base = multiprocessing.Value("d", pose[0])
        self.last = list(pose)
        super().__init__(pose)

    def frames(self, now):
        pose = self.pose[:]
        last, self.last, self.motion = self.last, pose, lambda _: pose
        self.sent_base.value = pose[0]
        frames = super().frames(now)
        if pose[:6] != last[:6]:
            return frames
        return {0x159: frames[0x159]} if pose != last else {}


def findings(*arguments, **options):
    report = result("doctor", *arguments, **options)
    return {check["name"]: (check["status"], check["detail"]) for check in report["checks"]}


def run_briefly(*flags, **options):
    return chanter("run", "expert.toml", "--yes", "--seconds", 0.1, *flags, **options)


@pytest.mark.parametrize("emulator", [["--model", "piper_x"]], indirect=True)
def test_a_piper_x_is_refused_as_an_h_and_works_as_itself(wiretap):
    as_h = [*wiretap.bus, "--set", "arm.model=piper_h"]
    status, detail = findings("expert.toml", *as_h, status=1)["model"]
    assert status == "fail" and 'Set arm.model = "piper_x"' in detail
    assert 'Set arm.model = "piper_x"' in run_briefly(*as_h, status=1).stderr
    wiretap.assert_only_queries_were_sent()

    as_x = [*wiretap.bus, "--set", "arm.model=piper_x"]
    assert findings("expert.toml", *as_x)["model"][0] == "ok"
    run_briefly(*as_x)
    assert result("arm", "park", "--yes", *as_x)["moved"]


def test_the_expert_does_every_simulated_task_with_a_piper_x():
    kinds = ["reach", "pick_place", "push_to", "go_to", "pick"]
    tasks = "".join(f'[tasks.{kind}]\nkind = "{kind}"\n' for kind in kinds)
    rig = '[arm]\nbus = "sim"\nmodel = "piper_x"\n[policies.expert]\nbundle = "builtin:expert"\n'
    Path("x.toml").write_text(rig + tasks + "[trials]\nlayouts = 3\n")
    cells = result("trials", "x.toml", *sets())["cells"]
    assert {cell["task"]: cell["successes"] for cell in cells} == dict.fromkeys(kinds, 3)


def test_an_arm_that_sends_no_flange_pose_works_with_a_warning(wiretap):
    wiretap.tamper = lambda line: b"" if line[:4] in (b"t2A2", b"t2A3", b"t2A4") else line
    status, detail = findings("expert.toml", *wiretap.bus)["model"]
    assert status == "warn" and "cannot confirm that it is a piper." in detail
    assert "sends no flange pose" in chanter("arm", "open", "--yes", *wiretap.bus).stderr


@pytest.mark.parametrize("emulator", [["--pose-deg", "0,-3.7,0,-106,0,150", "--joint6-limit-deg", 170]], indirect=True)
def test_an_arm_that_rests_outside_its_limits_is_shown_so_and_brought_in_at_a_cautious_speed_limit(wiretap, start):
    cautious = [*wiretap.bus, "--set", "limits.speed=0.2"]
    found = findings("expert.toml", *cautious)
    assert found["limits"][1].endswith("-170 to 170 degrees") and found["pose"][0] == "ok"

    operator = Terminal(start, "arm", "open", "--json", *cautious)
    operator.expect("Joint 2 rests at -3.7 degrees, outside its limits, so it will first move slowly to 0.")
    operator.expect("Joint 4 rests at -106.0 degrees, outside its limits, so it will first move slowly to -100.")
    operator.answer("[y/N]", "y")
    assert operator.result()["opened"]
    assert np.take(wiretap.measured(), [1, 3, 5]) == pytest.approx([0, -100, 150], abs=0.5)


def test_a_start_pose_may_turn_joint_6_as_far_as_an_arm_can_be_set_to():
    def check(degrees, status):
        pose = [0, 1.2, -1, 0, 1, math.radians(degrees), 0.03]
        flags = sets({"arm.bus": "slcan:absent", "tasks.reach.start": pose})
        return chanter("doctor", "piper.toml", *flags, status=status)

    assert "cannot open absent" in check(150, status=1).stdout
    assert "it goes from -2.97 to 2.97" in check(179, status=2).stderr


def test_a_latched_gripper_error_is_announced_and_cleared(wiretap, start):
    def latch(line):
        is_cleared = any(id == 0x159 and data[6] & 2 for id, data in wiretap.sent)
        return line[:17] + b"20" + line[19:] if line.startswith(b"t2A8") and not is_cleared else line

    wiretap.tamper = latch
    status, detail = findings("expert.toml", *wiretap.bus)["gripper"]
    assert status == "warn" and "an error in the gripper's driver" in detail
    operator = Terminal(start, "arm", "open", "--json", *wiretap.bus)
    operator.expect("lets go of anything that it holds")
    wiretap.assert_only_queries_were_sent()
    operator.answer("[y/N]", "y")
    assert operator.result()["opened"] and result("arm", "status", *wiretap.bus)["problem"] is None
    wiretap.assert_nothing_dangerous_was_sent()


def record_on_the_shared_bus(wiretap, start):
    settings = {"teleop.device": "shared_bus", "teleop.episode_seconds": 1, "teleop.reset_seconds": 0}
    recording = start("teleop", "teleop.toml", "--episodes", 1, "--json", *wiretap.bus, *sets(settings | SMALL))
    turn = iter(range(0, 10**9, 50))

    def lead():
        targets = {0x155: struct.pack(">ii", next(turn) % 100_000, 0), 0x156: bytes(8), 0x157: bytes(8)}
        wiretap.interject(ENABLE_ALL | HIGH_FOLLOW | targets)
        return recording.poll() is not None

    wait_for(lead, "the recording")
    printed, logged = recording.communicate()
    assert recording.returncode == 0, logged
    return json.loads(printed), logged


def test_after_a_recording_on_the_shared_bus_nothing_drives_until_the_leader_is_unplugged_and_the_arm_reset(
    wiretap, start
):
    report, logged = record_on_the_shared_bus(wiretap, start)
    assert "unplug the leader" in logged and wiretap.sent == []
    states = Episode(report["recorded"][0]).states
    assert max(state["velocities"][0] for state in states) > 0.01 and all(state["efforts"][2] < -1 for state in states)

    # The leader now rests, so the bus sounds like any other.
    for command in (["run", "expert.toml"], ["arm", "park"], ["arm", "open"]):
        refusal = chanter(*command, "--yes", *wiretap.bus, status=1).stderr
        assert "unplug the leader" in refusal and "chanter arm reset" in refusal
    assert findings("expert.toml", *wiretap.bus, status=1)["leader"][0] == "fail"
    assert "high-follow" in result("arm", "status", *wiretap.bus)["problem"]
    wiretap.assert_only_queries_were_sent()
    # Another bus is not concerned.
    run_briefly(*sets())

    operator = Terminal(start, "arm", "reset", *wiretap.bus)
    operator.answer("Is its cable unplugged? [y/N]", "n")
    assert operator.process.wait() == 1 and "leader" in run_briefly(*wiretap.bus, status=1).stderr
    operator = Terminal(start, "arm", "reset", "--json", *wiretap.bus)
    operator.answer("Is its cable unplugged? [y/N]", "y")
    operator.answer("is it? [y/N]", "y")
    assert operator.result()["had_leader"]
    chanter("arm", "open", "--yes", *wiretap.bus)


def test_a_leader_that_is_bumped_during_a_run_is_remembered_after_it_has_come_to_rest(wiretap, start):
    running = start("run", "expert.toml", "--yes", *wiretap.bus)
    wiretap.wait_until_moving()
    wiretap.interject(HIGH_FOLLOW)
    assert running.wait() == 1 and "something else is commanding" in running.stderr.read()
    assert "unplug the leader" in chanter("arm", "park", "--yes", *wiretap.bus, status=1).stderr
    assert "MUST STAY UNPLUGGED" in chanter("arm", "reset", "--yes", "--supported", *wiretap.bus).stdout
    assert result("arm", "status", *wiretap.bus)["problem"] is None


def test_a_leader_that_is_bumped_while_the_question_waits_is_heard(wiretap, start):
    terminal = Terminal(start, "run", "expert.toml", *wiretap.bus)
    terminal.expect("[y/N]")
    # Feedback that nobody reads would fill the port by then, and a bus drops what does not fit.
    time.sleep(3)
    assert select.select([], [wiretap.host], [], 1)[1]
    wiretap.interject(HIGH_FOLLOW)
    terminal.type("y\n")
    terminal.expect("something else is commanding")
    wiretap.assert_only_queries_were_sent()


def test_a_launch_file_with_a_shared_bus_is_reason_to_ask_even_without_a_record(wiretap, start):
    shared = [*wiretap.bus, "--set", "teleop.device=shared_bus"]
    assert findings("expert.toml", *shared)["leader"][0] == "warn"
    Terminal(start, "run", "expert.toml", *shared).expect("the leader must be unplugged")


def test_recording_on_the_shared_bus_is_refused_if_that_cannot_be_remembered(wiretap):
    flags = [*wiretap.bus, *sets({"teleop.device": "shared_bus", "teleop.reset_seconds": 0})]
    unwritable = {"XDG_STATE_HOME": str(Path("demo.toml").resolve())}
    assert "XDG_STATE_HOME" in chanter("teleop", "teleop.toml", *flags, env=unwritable, status=1).stderr


def test_the_follower_finishes_the_move_of_a_leader_that_has_come_to_rest(wiretap, start, request):
    leader = RestingLeader([0, 0.1, -0.1, 0, 0, 0, 0])
    request.addfinalizer(leader.close)
    settings = {"teleop.device": f"piper:slcan:{leader.path}", "limits.speed": 0.5}
    terminal = Terminal(start, "teleop", "teleop.toml", "--yes", "--json", *wiretap.bus, *sets(settings | SMALL))
    terminal.expect("silent at rest, so move it a little")
    terminal.expect("HOLDING")
    leader.pose[1] = 0.11
    terminal.expect("RECORDING 1")

    # 45 degrees, far faster than the follower may go.
    for degrees in range(5, 50, 5):
        leader.pose[0] = math.radians(degrees)
        wait_for(lambda: leader.sent_base.value == leader.pose[0], "the leader")
    wait_for(lambda: abs(wiretap.measured()[0] - 45) < 0.1, "the follower")
    leader.pose[6] = 0.5
    wait_for(lambda: struct.unpack(">i", wiretap.feedback[0x2A8][:4]) == (35_000,), "the squeeze")
    terminal.type("q")

    [path] = terminal.result()["recorded"]
    assert "held" not in result("episodes", "list", path)["episodes"][0]["flags"]
    assert "waiting" not in {state["control"] for state in Episode(path).states}


def test_the_arm_holds_if_a_resting_leaders_adapter_is_unplugged(start):
    leader = RestingLeader([0, 1.5, -1.1, 0, 1, 0, 0])
    settings = {"teleop.device": f"piper:slcan:{leader.path}"}
    terminal = Terminal(start, "teleop", "teleop.toml", *sets(settings | SMALL))
    terminal.expect("HOLDING")
    leader.pose[0] = 2
    terminal.expect("gliding")
    leader.close()
    terminal.expect("HOLDING: the CAN bus")
