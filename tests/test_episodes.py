import ctypes
import io
import json
import os
import random
import resource
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from harness import ROOT, SCRIPTED, Episode, chanter, result, sets, wait_for_ticks
from kills import EPISODE_FRAMES, kill_sessions
from PIL import Image


def record(count, *options, settings=None):
    return result(
        "teleop", "teleop.toml", "--episodes", count, "--out", "out", *sets(SCRIPTED | (settings or {})), *options
    )


def listed(folder="out"):
    return result("episodes", "list", folder)


def test_the_same_command_continues_a_collection_and_numbers_are_never_reused():
    assert record(2)["episodes"] == 2
    result("episodes", "discard", "out", 1)
    assert record(3)["recorded"] == ["out/episode-00002.mcap", "out/episode-00003.mcap"]
    result("episodes", "restore", "out/episode-00001.mcap")
    assert record(1)["episodes"] == 5
    episodes = listed()["episodes"]
    assert [(episode["complete"], episode["ending"], episode["flags"]) for episode in episodes] == [
        (True, "success", [])
    ] * 5

    for number, entry in enumerate(episodes):
        episode = Episode(entry["path"])
        assert [state["tick"] for state in episode.states] == list(range(entry["frames"]))
        assert len(episode.topics["/camera/wrist/image"]) == entry["frames"]
        assert json.loads(episode.metadata["chanter.episode"]["context"])["layout"] == number
    wider = sets(SCRIPTED | {"cameras.wrist.width": 128})
    assert (
        "was recorded with"
        in chanter("teleop", "teleop.toml", "--episodes", 9, "--out", "out", *wider, status=2).stderr
    )
    assert "0 episodes numbered 9" in chanter("episodes", "discard", "out", 0, 9, status=2).stderr
    assert "not an MCAP file" in chanter("episodes", "discard", "demo.toml", status=2).stderr
    assert not listed()["discarded"]


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.all)])
def test_a_kill_at_any_moment_loses_no_finished_episode_and_leaves_the_open_one_readable(kills):
    deaths = kill_sessions(Path("out"), kills)
    before = listed()
    cut = [episode["frames"] for episode in before["episodes"] if not episode["complete"]]
    assert not before["unreadable"] and max(cut) >= 5
    assert len(result("episodes", "repair", "out")["closed"]) >= len(cut)
    assert listed() == before

    for seed, (_, saved) in enumerate(deaths):
        episodes = [episode for episode in before["episodes"] if Path(episode["path"]).parent.name == str(seed)]
        assert episodes and set(saved) <= {episode["path"] for episode in episodes if episode["complete"]}
        for entry in episodes:
            episode = Episode(entry["path"])
            assert len(episode.states) == entry["frames"]
            assert ("chanter.outcome" in episode.metadata) == entry["complete"]
            # The one before the last may have been on its way to the disk.
            assert entry["frames"] == EPISODE_FRAMES if entry["complete"] else entry in episodes[-2:]


def test_a_collection_goes_on_after_a_kill_and_only_one_recorder_has_it(start):
    process = start("teleop", "teleop.toml", "--real-time", "--episodes", 2, "--out", "out", *sets(SCRIPTED))
    wait_for_ticks("out/episode-00000.mcap")
    assert (
        "another Chanter"
        in chanter("teleop", "teleop.toml", "--episodes", 2, "--out", "out", *sets(SCRIPTED), status=2).stderr
    )
    assert result("episodes", "repair", "out")["closed"] == []
    process.kill()
    process.wait()
    assert record(2)["episodes"] == 2
    assert [episode["complete"] for episode in listed()["episodes"]] == [False, True, True]
    assert Episode("out/episode-00000.mcap").states
    assert result("episodes", "export", "out", "dataset", "--images")["left_out"][0]["reason"] == "incomplete"


def test_a_file_cut_or_damaged_anywhere_is_read_as_far_as_it_goes_or_reported():
    whole = Path(record(1)["recorded"][0]).read_bytes()
    draw = random.Random(1)
    Path("cut").mkdir()
    lengths = sorted(draw.sample(range(len(whole)), 150))
    for index, length in enumerate(lengths):
        Path(f"cut/{index:03}.mcap").write_bytes(whole[:length] + bytes(draw.choice([0, 20])))
    frames = [episode["frames"] for episode in listed("cut")["episodes"]]
    assert len(frames) > 140 and frames == sorted(frames) and frames[-1] > 80

    middle = len(whole) // 2
    Path("out/episode-00000.mcap").write_bytes(
        whole[:middle] + bytes(byte ^ 1 for byte in whole[middle:][:400]) + whole[middle + 400 :]
    )
    assert "damaged" in chanter("episodes", "export", "out", "dataset", "--images", status=2).stderr
    assert not list(Path().glob("*dataset*"))


def test_a_full_disk_stops_the_recording_and_says_so(start):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    process = start(
        "teleop", "teleop.toml", "--episodes", 2, "--out", "out", "--json", *sets(SCRIPTED), preexec_fn=limit_file_size
    )
    printed, errors = process.communicate(timeout=60)
    assert process.returncode == 1 and "cannot record to out/episode-00000.mcap" in errors
    assert json.loads(printed)["episodes"] == 0 and not listed()["episodes"][0]["complete"]


def test_a_stuck_disk_stops_the_recording_and_the_arm_never_waits_for_it(start, wiretap):
    process = start("run", "expert.toml", "--yes", "--out", "out", "--json", *wiretap.bus, "--set", "limits.speed=3")
    wait_for_ticks("out/episode.mcap")
    [recorder] = [
        int(path.parent.name)
        for path in Path(f"/proc/{process.pid}/task").glob("*/comm")
        if "recorder" in path.read_text()
    ]
    ptrace, seize, interrupt = ctypes.CDLL(None).ptrace, 0x4206, 0x4207
    assert ptrace(seize, recorder, None, None) == ptrace(interrupt, recorder, None, None) == 0
    frozen = len(wiretap.targets())
    report, error = json.loads(process.stdout.readline()), next(line for line in process.stderr if "error" in line)
    assert "the disk has fallen 5 s behind" in error
    # The servo went on sending through all fifty ticks of the backlog.
    assert report["fault"] is None and len(wiretap.targets()) - frozen > 400
    # The process cannot be waited for until its traced thread has been.
    while os.WIFSTOPPED(os.waitpid(recorder, 0x40000000)[1]):
        pass


def test_list_flags_idling_and_clamps():
    slow = {"limits.speed": 0.1, "trials.layouts": 1, "tasks.reach.seconds": 3}
    chanter("trials", "demo.toml", "--out", "out/clamped", *sets(slow))
    chanter("trials", "expert.toml", "--out", "out/idle", *sets({"trials.layouts": 1, "tasks.reach.seconds": 12}))
    flags = {
        Path(episode["path"]).parts[1]: episode["flags"]
        for episode in listed()["episodes"]
        if "00000" in episode["path"]
    }
    assert flags == {"clamped": ["guard_clamps"], "idle": ["idle"]}


def test_a_recorded_pick_and_place_succeeds_when_replayed_in_its_layout():
    for path in record(3)["recorded"]:
        report = result("episodes", "replay", path)
        assert report["verdict"]["success"] and report["slowing"] == 1 and report["largest_error"] < 0.03
    slowed = result("episodes", "replay", path, "--set", "limits.speed=0.2")
    assert slowed["slowing"] > 1.5 and slowed["verdict"]["success"]
    assert (
        "reach the table" in chanter("episodes", "replay", path, "--set", "limits.table_height=0.04", status=2).stderr
    )


def test_a_replay_on_a_real_arm_is_asked_for_and_ends_where_the_episode_did(wiretap):
    fast = {"limits.speed": 1, "tasks.go_to.seconds": 6}
    [path] = record(1, "--task", "go_to", settings=fast)["recorded"]
    assert "--yes" in chanter("episodes", "replay", path, "teleop.toml", *wiretap.bus, status=2).stderr
    assert result("episodes", "replay", path, "teleop.toml", "--yes", *wiretap.bus)["verdict"] is None
    assert wiretap.targets()[-1] == pytest.approx(np.degrees(Episode(path).states[-1]["executed"]["joints"]), abs=0.3)
    wiretap.assert_nothing_dangerous_was_sent()


def test_rerun_tells_a_policy_that_does_the_task_from_one_that_does_not():
    chanter("trials", "language.toml", "--out", "out", *sets({"trials.layouts": 1, "trials.seed": 5}))
    path = sorted(Path("out/episodes").iterdir())[1]
    errors = [
        result("episodes", "rerun", path, launch, "--out", f"{launch}.svg")["mean_errors"]
        for launch in ("ablation.toml", "demo.toml")
    ]
    assert max(errors[0][:6]) < 0.02 and errors[0][6] < errors[1][6]
    lines = ElementTree.parse("ablation.toml.svg").findall("{*}polyline")
    assert len(lines) == 7 * (1 + 6)
    assert "scripted expert" in chanter("episodes", "rerun", path, "expert.toml", status=2).stderr


def test_goal_images_come_from_an_episode_or_the_cameras():
    [path] = record(1)["recorded"]
    frames = Episode(path).topics["/camera/wrist/image"]
    for tick, options in [(-1, []), (30, ["--tick", 30])]:
        saved = result("episodes", "goal", path, f"goal{tick}", *options)["goal"]["wrist"]
        assert np.abs(np.asarray(Image.open(saved), int) - Image.open(io.BytesIO(frames[tick].data))).mean() < 1
    assert "ticks, counted from 0" in chanter("episodes", "goal", path, "late", "--tick", 999, status=2).stderr
    assert Image.open(result("episodes", "goal", "demo.toml", "live")["goal"]["overhead"]).size == (320, 240)


@pytest.mark.all
def test_a_video_shows_the_cameras_side_by_side():
    [path] = record(1)["recorded"]
    chanter("episodes", "video", path, "--", "-odd: name.mp4")
    with av.open(Path("-odd: name.mp4").resolve()) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    episode = Episode(path)
    last = np.hstack(
        [Image.open(io.BytesIO(episode.topics[f"/camera/{name}/image"][-1].data)) for name in ("overhead", "wrist")]
    )
    assert len(frames) == len(episode.states) and np.abs(frames[-1] - last.astype(int)).mean() < 5
    assert "cannot run ffmpeg" in chanter("episodes", "video", path, status=1, env={"PATH": "/absent"}).stderr


def test_an_episode_of_the_first_release_is_listed_replayed_and_exported():
    shutil.copy(ROOT / "tests/vectors/released/episode.mcap", ".")
    [episode] = listed("episode.mcap")["episodes"]
    assert (episode["frames"], episode["ending"]) == (40, "success")
    assert result("episodes", "replay", "episode.mcap")["verdict"]["success"]
    assert result("episodes", "export", "episode.mcap", "dataset", "--images")["frames"] == 40
