"""Discarding, finding and repairing episodes, and what an export leaves behind."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from chanter_models.episodes import find_episodes, load_episodes
from harness import ROOT, SCRIPTED, SMALL, Episode, chanter, result, sets, wait_for

RELEASED = ROOT / "tests/vectors/released/episode.mcap"


def collection(folder, numbers):
    Path(folder).mkdir(parents=True)
    return [str(shutil.copy(RELEASED, f"{folder}/episode-{number:05}.mcap")) for number in numbers]


def listed(folder, kind="episodes"):
    return [episode["path"] for episode in result("episodes", "list", folder)[kind]]


def record(count):
    return chanter("teleop", "teleop.toml", "--episodes", count, "--out", "out", *sets(SCRIPTED))


def test_a_range_is_discarded_and_restored_with_both_its_ends():
    paths = collection("out", range(8))
    chanter("episodes", "discard", "out", "3-5")
    assert listed("out", "discarded") == [f"{path}.discarded" for path in paths[3:6]]
    chanter("episodes", "restore", "out", "4-5")
    chanter("episodes", "discard", "out", "0,6-7")
    assert listed("out") == [paths[number] for number in (1, 2, 4, 5)]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("5-3", "a range as 3-5"),
        ("3-", "a range as 3-5"),
        ("3-x", "a range as 3-5"),
        ("3-4-5", "a range as 3-5"),
        ("3-9", "0 episodes numbered 6"),
        (f"3-{2**64 - 1}", "0 episodes numbered 6"),
    ],
)
def test_a_bad_range_discards_nothing(typed, words):
    paths = collection("out", range(6))
    assert words in chanter("episodes", "discard", "out", 1, typed, status=2).stderr
    assert listed("out") == paths


def test_linked_folders_are_searched_once_each_even_in_a_loop():
    collection("day1", [0, 1])
    own = collection("all/day2", [0])
    for link, target in {"day1": "../day1", "today": "day2", "day2/up": "..", "unplugged": "../absent"}.items():
        Path("all", link).symlink_to(target)
    Path("all/day2/._episode-00000.mcap").write_bytes(b"the attributes that macOS keeps")

    report = result("episodes", "list", "all")
    paths = [episode["path"] for episode in report["episodes"]]
    assert paths == ["all/day1/episode-00000.mcap", "all/day1/episode-00001.mcap", *own] and not report["unreadable"]
    assert sorted(map(os.path.realpath, find_episodes(Path("all")))) == sorted(map(os.path.realpath, paths))
    exported = result("episodes", "export", "all", "dataset", "--images")
    assert (exported["episodes"], exported["left_out"]) == (3, [])


@pytest.mark.parametrize("command", ["repair", "teleop"])
def test_a_repair_keeps_the_bytes_that_it_cuts_off(command):
    record(1)
    path = Path("out/episode-00000.mcap")
    whole = path.read_bytes()
    # A power cut has left a hole with good data after it, and no ending.
    third = len(whole) // 3
    damaged = whole[:third] + bytes(third) + whole[2 * third : -100]
    path.write_bytes(damaged)
    earlier = Path(f"{path}.rest")
    earlier.write_bytes(b"from an earlier repair")

    said = chanter("episodes", "repair", "out").stdout if command == "repair" else record(1).stderr
    saved = Path(f"{earlier}.rest")
    assert str(saved) in said and earlier.read_bytes() == b"from an earlier repair"
    rest = saved.read_bytes()
    assert len(rest) > third and path.read_bytes()[: len(damaged) - len(rest)] + rest == damaged
    assert result("episodes", "repair", "out") == {"closed": [], "saved": []}


def test_an_export_removes_what_a_killed_one_left_and_spares_a_running_one(start):
    collection("out", [0])
    # This encoder never finishes, and ends with the export that started it.
    encoder = Path("ffmpeg")
    encoder.write_text("#!/bin/sh\nwhile kill -0 $PPID; do sleep 0.1; done\n")
    encoder.chmod(0o755)
    stuck = start("episodes", "export", "out", "stuck", env=os.environ | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"})
    [videos] = wait_for(lambda: list(Path().glob(".unfinished-dataset-*/videos")), "the export to begin")

    chanter("episodes", "export", "out", "first", "--images")
    assert videos.exists() and stuck.poll() is None
    stuck.kill()
    stuck.wait()
    assert videos.exists()
    chanter("episodes", "export", "out", "second", "--images")
    assert not list(Path().glob(".unfinished*")) and not Path("stuck").exists()


def test_an_episode_of_the_first_release_is_usable_in_every_row():
    collection("out", [0])
    [entry] = result("episodes", "list", "out")["episodes"]
    assert (entry["usable"], entry["arm"], entry["held_frames"]) == (True, "simulated", 0)
    [episode] = load_episodes(Path("out"), None, lambda image: image).episodes
    joints = [state["joints"] for state in Episode(RELEASED).states]
    assert len(joints) == 40 and np.array_equal(episode.measured[:, :6], np.float32(joints)) and not episode.failed


@pytest.mark.parametrize("command", [["report", "out"], ["episodes", "list", "out"], ["trials", "expert.toml"]])
def test_a_ledger_whose_batch_is_zero_is_refused(command):
    study = ["--out", "out", *sets(SMALL | {"trials.layouts": 1, "tasks.reach.seconds": 1})]
    Path("expert.toml").write_text(Path("expert.toml").read_text().replace("[tasks.push]\n[tasks.pick_place]\n", ""))
    chanter("trials", "expert.toml", *study)
    ledger = Path("out/trials.jsonl")
    damaged, count = re.subn(r'"batch":\d+', '"batch":0', ledger.read_text())
    assert count
    ledger.write_text(damaged)
    error = chanter(*command, *(study if "trials" in command else []), status=2).stderr
    assert "trials.jsonl" in error and "batch is zero" in error and ledger.read_text() == damaged
