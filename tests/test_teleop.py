"""Each device against an emulation of it on a pseudo-terminal."""

import json
import math
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BINARY, SMALL, Episode, chanter, result, sets, wait_for
from leaders import LEADERS, PiperLeader, mapping, with_crc
from pyarrow import parquet
from wiretap import Terminal

RAISED = [0.0, 0.3, -0.3, 0.0, 0.0, 0.0, 0.5]


@pytest.fixture
def leader():
    made = []

    def make(kind, *pose):
        made.append(LEADERS[kind](*pose))
        Path("leader.json").write_text(json.dumps(mapping(kind)))
        made[-1].flags = sets({"teleop.device": f"{kind}:{made[-1].path}"} | SMALL)
        return made[-1]

    yield make
    for one in made:
        one.close()


def controls(episode):
    """Each run of ticks under one kind of control, once."""
    kinds = [state["control"] for state in episode.states]
    return [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]


def test_the_emulated_dynamixels_checksum_is_the_documented_one():
    assert with_crc(bytes.fromhex("FFFFFD00FE090082840004000102")).hex()[-4:] == "cefa"


@pytest.mark.parametrize("kind", LEADERS)
def test_the_follower_glides_to_the_leader_follows_it_and_holds_if_it_was_moved_unheard(kind, leader, wiretap, start):
    arm = leader(kind, RAISED)
    terminal = Terminal(start, "teleop", "teleop.toml", "--out", "out", "--json", *wiretap.bus, *arm.flags)
    terminal.expect("glide to the leader")
    wiretap.assert_only_queries_were_sent()
    terminal.answer("[y/N]", "y")

    def reach(pose):
        arm.pose[:] = pose
        wait_for(
            lambda: np.allclose(wiretap.targets()[-1:] or 99, np.degrees(pose[:6]), atol=0.1), f"the follower at {pose}"
        )

    reach(RAISED)
    assert np.abs(np.diff(wiretap.targets(), axis=0))[:80].max() <= math.degrees(0.3) / 100 + 0.002
    terminal.expect("RECORDING 1")
    moved = [0.2, 0.5, -0.55, -0.3, 0.25, 0.3, 1.0]
    reach(moved)

    arm.silent.value = True
    # A PiPER's silence only means that it is at rest.
    is_piper = kind == "piper:slcan"
    if is_piper:
        wait_for(lambda: np.allclose(wiretap.measured(), np.degrees(moved[:6]), atol=0.2), "the follower to arrive")
    else:
        terminal.expect("HOLDING")
    arm.pose[0], held = -0.3, wiretap.targets()[-1]
    arm.silent.value = False
    terminal.expect("Space resumes")
    assert wiretap.targets()[-1] == pytest.approx(held, abs=0.3 if is_piper else 0)
    terminal.type(" ")
    reach([-0.3, *moved[1:]])
    terminal.type("q")

    [path] = terminal.result()["recorded"]
    episode = Episode(path)
    assert controls(episode)[0] == "teleop" and {"paused", "gliding"} <= set(controls(episode))
    assert ("waiting" in controls(episode)) != is_piper
    assert max(state["executed"]["gripper"] for state in episode.states) == pytest.approx(0.07, abs=1e-3)
    assert arm.unexpected.value == 0
    wiretap.assert_nothing_dangerous_was_sent()


@pytest.mark.parametrize("kind", ["dynamixel", "feetech"])
def test_the_guided_mapping_finds_each_servo_its_zero_and_its_direction(kind, leader, start):
    arm = leader(kind)
    Path("leader.json").unlink()
    assert "--map" in chanter("teleop", "teleop.toml", *arm.flags, "--set", "teleop.reset_seconds=1", status=2).stderr
    terminal = Terminal(start, "teleop", "teleop.toml", "--map", "--json", *arm.flags)
    terminal.answer("Found the servos [1, 2, 3, 4, 5, 6, 7]")
    terminal.expect("Joint 1")
    arm.pose[:2] = [0.7, 0.7]
    terminal.type("\n")
    terminal.expect("it should be one of them")
    arm.pose[:2] = [0, 0]
    terminal.type("\n")
    for axis, name in enumerate([*(f"Joint {joint}" for joint in range(1, 7)), "Gripper"]):
        terminal.expect(name)
        # An SO-101 has no forearm roll.
        arm.pose[axis] = {2: -0.8, 3: 0, 6: 1}.get(axis, 0.8)
        terminal.type("skip\n" if axis == 3 else "\n")
    terminal.result()
    expected = mapping(kind)
    expected["joints"][3] = None
    assert json.loads(Path("leader.json").read_text()) == expected


def test_on_a_shared_bus_both_arms_are_logged_and_nothing_is_sent(start):
    class Pair(PiperLeader):
        def frames(self, now):
            commands = super().frames(now)
            follower = super().frames(now - 0.2)
            return commands | {0x2A5 + pair: follower[0x155 + pair] for pair in range(3)} | {0x2A8: follower[0x159]}

    pair = Pair(motion=lambda now: [math.sin(now) / 2, *RAISED[1:]])
    settings = {
        "arm.bus": f"slcan:{pair.path}",
        "teleop.device": "shared_bus",
        "teleop.episode_seconds": 2,
        "teleop.reset_seconds": 0,
    }
    report = result("teleop", "teleop.toml", "--episodes", 1, *sets(settings | SMALL))
    pair.close()
    states = Episode(report["recorded"][0]).states
    commanded, measured = np.array([[state["executed"]["joints"][0], state["joints"][0]] for state in states]).T
    assert len(states) == 20 and np.ptp(commanded) > 0.1 and pair.unexpected.value == 0
    assert np.median(np.abs(commanded[:-2] - measured[2:])) < 0.01


class Tmux:
    def __init__(self, *arguments):
        self.server = ["tmux", "-S", str(Path("tmux").resolve()), "-f", "/dev/null"]
        command = shlex.join([str(BINARY), *map(str, arguments), "--json"]) + " >result.json; echo ended $?; sleep 100"
        self.run("new-session", "-d", "-x", "150", "-y", "50", command)

    def run(self, *arguments):
        return subprocess.check_output([*self.server, *arguments], text=True)

    def expect(self, words):
        return wait_for(lambda: words in (screen := self.run("capture-pane", "-p")) and screen, repr(words))

    def press(self, key, then):
        self.run("send-keys", key)
        return self.expect(then)


@pytest.mark.all
def test_the_keyboard_jogs_and_the_routine_has_lerobots_keys(request):
    terminal = Tmux("teleop", "teleop.toml", "--episodes", 9, "--out", "out", *sets(SMALL))
    request.addfinalizer(lambda: terminal.run("kill-server"))
    assert "overhead ok, wrist ok" in terminal.expect("RECORDING 1/9")

    def record(number, jog, key, then):
        terminal.expect(f"RECORDING {number}/9")
        wait_for(lambda: any(f"/9, {seconds}." in terminal.press(jog, "") for seconds in range(1, 9)), "a second")
        terminal.press(key, then)

    record(1, "i", "Right", "reset for 2/9")
    terminal.press("n", "RECORDING")
    record(2, "O", "Left", "discarded out/episode-00001")
    terminal.press("Right", "RECORDING")
    record(2, "g", "s", "saved out/episode-00002")
    terminal.press("n", "RECORDING")
    record(3, "j", "f", "saved out/episode-00003")
    terminal.press("n", "RECORDING")
    record(4, "k", "n", "saved out/episode-00004")
    terminal.press("r", "discarded out/episode-00004")
    terminal.press("Escape", "ended 0")

    listed = result("episodes", "list", "out")
    assert [episode["ending"] for episode in listed["episodes"]] == ["unmarked", "success", "failure"]
    assert len(listed["discarded"]) == 2 and json.loads(Path("result.json").read_text())["episodes"] == 3
    reached, gripped, turned = (Episode(episode["path"]).states for episode in listed["episodes"])
    assert reached[-1]["joints"][1] > reached[0]["joints"][1] + 0.05
    assert gripped[-1]["gripper"] < 0.005 < gripped[0]["gripper"]
    assert turned[-1]["joints"][0] > turned[0]["joints"][0] + 0.05


def test_an_operator_takes_over_from_a_policy_and_hands_back_and_those_frames_are_marked(start):
    terminal = Terminal(start, "run", "ablation.toml", "--out", "out", "--json", *sets({"teleop.device": "keyboard"}))
    terminal.expect("tick 5")
    terminal.type("t")
    for _ in range(8):
        terminal.expect("YOU HAVE THE ARM")
        terminal.type("u")
    terminal.type("t")
    terminal.expect("any key holds")
    terminal.expect("tick 70")
    terminal.type("u")
    report = terminal.result()
    assert report["stopped"] and report["verdict"]["final_distance"] < 0.03 and report["starved_ticks"] == 0

    episode = Episode("out/episode.mcap")
    assert controls(episode) == ["policy", "teleop", "policy"]
    taken = [state["tick"] for state in episode.states if state["control"] == "teleop"]
    chunks = episode.topics["/chunk"]
    assert not any(chunk["observed"] in taken for chunk in chunks)
    assert len({chunk["epoch"] for chunk in chunks}) == 2

    result("episodes", "export", "out", "dataset", "--images", "--failures")
    marks = parquet.read_table("dataset/data/chunk-000/file-000.parquet")["intervention"].to_pylist()
    assert [frame + 1 for frame, mark in enumerate(marks) if mark] == taken


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, 2, "no terminal"),
        ({"teleop.device": "keybord"}, 2, "Did you mean `keyboard`"),
        ({"teleop.device": "dynamixel"}, 2, "dynamixel:PORT"),
        ({"teleop.device": "scripted"}, 2, "--episodes"),
        ({"teleop.device": "scripted", "arm.bus": "slcan:absent"}, 2, "only the simulator"),
        ({"teleop.device": "shared_bus"}, 2, "simulated arm"),
        ({"teleop.device": "piper:slcan:absent", "arm.bus": "slcan:absent"}, 2, "the follower's own bus"),
        ({"teleop.device": "piper:slcan:absent", "teleop.reset_seconds": 1}, 1, "cannot open absent"),
        ({"teleop.device": "gamepad", "teleop.reset_seconds": 1}, 1, "--features gamepad"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_made(settings, status, words):
    assert words in chanter("teleop", "teleop.toml", *sets(settings), status=status).stderr
    assert not Path("runs").exists()
