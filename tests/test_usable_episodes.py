"""Which episodes and which ticks are learned from, by `episodes list`, `episodes export` and the Python trainers."""

import io
import itertools
import json
import math
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from chanter_models.episodes import load_episodes
from chanter_models.errors import BadInput
from harness import SCRIPTED, SMALL, Episode, chanter, result, sets, wait_for, wait_for_ticks
from leaders import PiperLeader
from PIL import Image
from pyarrow import parquet
from studies import write_blind_study
from wiretap import Terminal

RAISED = [0.0, 0.3, -0.3, 0.0, 0.0, 0.0, 0.5]


@pytest.fixture
def leader():
    made = []

    def make(**behaviour):
        made.append(PiperLeader(**behaviour))
        made[-1].flags = sets(SMALL | {"teleop.device": f"piper:slcan:{made[-1].path}"})
        return made[-1]

    yield make
    for one in made:
        one.close()


def demonstrate(folder, *flags, status=0):
    return chanter("teleop", "teleop.toml", "--episodes", 1, "--out", folder, *sets(SCRIPTED), *flags, status=status)


def listed(folder, *flags):
    return result("episodes", "list", folder, *flags)["episodes"]


def exported(folder, *flags):
    return result("episodes", "export", folder, Path(tempfile.mkdtemp(dir="."), "dataset"), "--images", *flags)


def left_out(folder, *flags):
    return {entry["path"]: entry["reason"] for entry in exported(folder, *flags)["left_out"]}


def trained(folder):
    return load_episodes(Path(folder), None, lambda image: image).episodes


def record_undisturbed(folder, record, is_as_meant=lambda: True):
    """A busy machine can make a real-time recording miss a tick, which is a reason of its own to leave it out."""
    for _ in range(5):
        record()
        ticks = [[state["tick"] for state in Episode(path).states] for path in Path(folder).rglob("*.mcap")]
        if all(own == list(range(len(own))) for own in ticks) and is_as_meant():
            return
        shutil.rmtree(folder)
    pytest.fail("five recordings in a row were disturbed")


def assert_only_the_demonstration_is_used(folder, reason, count, capsys):
    """Adds a good demonstration to `count` episodes that all three readers must leave out for the same reason."""
    demonstrate(f"{folder}/good")
    entries = listed(folder)
    unusable = {entry["path"]: entry["unusable"] for entry in entries if not entry["usable"]}
    [good] = (entry for entry in entries if entry["usable"])
    assert len(unusable) == count and all(why.startswith(reason) for why in unusable.values())
    report = exported(folder, "--failures")
    # The export may add which flag would keep the episode.
    assert {entry["path"]: entry["reason"].partition(", which --")[0] for entry in report["left_out"]} == unusable
    assert [len(episode.measured) for episode in trained(folder)] == [report["frames"]] == [good["frames"]]
    said = capsys.readouterr().err
    assert all(f"leaving out {path}: {why}" in said for path, why in unusable.items())


def test_a_stopped_run_is_no_demonstration_unless_it_is_asked_for(start, capsys):
    def has_moved():
        [entry] = listed("data/run")
        return entry["frames"] / 10 - entry["idle_seconds"] > 0.3

    def record():
        # At this speed the task is far from done when the stop comes.
        slow = sets(SMALL | {"limits.speed": 0.1})
        process = start("run", "expert.toml", "--task", "pick_place", "--out", "data/run", *slow)
        wait_for_ticks("data/run/episode.mcap")
        wait_for(has_moved, "the arm to move")
        process.terminate()
        process.communicate()

    record_undisturbed("data/run", record)
    assert listed("data")[0]["ending"] == "stopped"
    assert_only_the_demonstration_is_used("data", "stopped", 1, capsys)
    assert exported("data", "--stopped")["episodes"] == 2


def test_an_operators_trials_count_only_with_their_scores_wherever_their_files_are(start, capsys):
    def record():
        # Each try needs a new arm, because the questions depend on how the last one left it.
        emulator = start("emulate")
        flags = sets(SMALL | {"arm.bus": f"slcan:{emulator.stdout.readline().strip()}", "limits.speed": 2})
        terminal = Terminal(start, "trials", write_blind_study(layouts=2), "--out", "study", "--json", *flags)
        steps = [("turn the motors on", "y"), ("Open the gripper", "o")]
        # The operator leaves without scoring the third trial.
        for score in "sfq":
            steps += [("Move the arm to the start", "h"), ("Hands clear", "\n"), ("Score trial", "")]
            steps += [("Quit; the arm holds", score)]
        for words, key in steps:
            terminal.expect(words)
            terminal.type(key)
        assert terminal.result()["trials"] == 2
        emulator.kill()

    def assert_scores_are_found(folder):
        entries = listed(folder, "--unblind")
        assert [(entry["ending"], entry["usable"]) for entry in entries] == [
            ("success", True),
            ("failure", True),
            ("unscored", False),
        ]
        _, failure, unscored = (entry["path"] for entry in entries)
        assert set(left_out(folder, "--unblind")) == {failure, unscored}
        assert set(left_out(folder, "--unblind", "--failures")) == {unscored}
        # The trainers read no ledger, so they take an operator's trials only through an export.
        with pytest.raises(BadInput, match="none of the 3 episodes"):
            trained(folder)

    record_undisturbed("study", record)
    Path("shortcut").symlink_to("study/episodes")
    assert "--unblind" in chanter("episodes", "export", "shortcut", "dataset", "--images", status=2).stderr
    assert_scores_are_found("study")
    assert_scores_are_found("shortcut")

    # The episodes move to a larger disk, and a link takes their place.
    Path("disk").mkdir()
    Path("study/episodes").rename("disk/episodes")
    Path("study/episodes").symlink_to("../disk/episodes")
    assert_scores_are_found("study")
    assert_scores_are_found("study/episodes")

    shutil.copytree("study/episodes", "copy/episodes")
    assert_only_the_demonstration_is_used("copy", "unscored", 3, capsys)


def test_a_simulated_studys_failures_stay_failures_in_a_copy_and_behind_a_link():
    # A second is too short for these two tasks.
    settings = {"trials.layouts": 1, "tasks.push.seconds": 1, "tasks.pick_place.seconds": 1}
    chanter("trials", "expert.toml", "--out", "study", *sets(SMALL | settings))
    shutil.copytree("study/episodes", "copy")
    Path("link").symlink_to("study/episodes")
    for folder in ("copy", "link"):
        entries = listed(folder)
        failures = [entry["path"] for entry in entries if entry["ending"] == "failure"]
        assert len(failures) == 2 and list(left_out(folder)) == failures and not left_out(folder, "--failures")
        assert [episode.failed for episode in trained(folder)] == [entry["path"] in failures for entry in entries]


def test_a_hold_is_cut_out_and_a_glide_splits_the_episode_for_the_export_and_the_trainers_alike(start, leader):
    arm = leader(pose=RAISED)

    def record():
        arm.pose[:] = RAISED
        flags = [*arm.flags, "--set", "tasks.pick_place.instruction=wave"]
        terminal = Terminal(start, "teleop", "teleop.toml", "--yes", "--out", "out", "--json", *flags)

        def watch(words, redraws=12):
            for _ in range(redraws):
                terminal.expect(words)

        watch("| wave")
        arm.pose[1] += 0.1
        watch("| wave")
        # The leader stays where it is through the first pause, and is turned during the second.
        for turn in (0.0, -0.2):
            terminal.type(" ")
            watch("HOLDING: Space", 1)
            arm.pose[0] = turn
            watch("HOLDING: Space")
            terminal.type(" ")
            watch("| wave")
        terminal.type("q")
        terminal.result()

    def steered_runs():
        states = Episode("out/episode-00000.mcap").states
        runs = itertools.groupby(states, lambda state: state["control"] == "teleop")
        return [list(run) for is_steered, run in runs if is_steered]

    record_undisturbed("out", record, lambda: len(steered_runs()) == 3)
    states = Episode("out/episode-00000.mcap").states
    assert {"paused", "gliding"} <= {state["control"] for state in states}
    before, between, after = steered_runs()
    parts = [before + between, after]
    held = len(states) - sum(map(len, parts))

    [entry], report = listed("out"), exported("out")
    assert (entry["held_frames"], report["held_frames"], report["episodes"]) == (held, held, 2)
    rows = parquet.read_table(Path(report["dataset"], "data/chunk-000/file-000.parquet")).to_pylist()
    for number, (part, episode) in enumerate(zip(parts, trained("out"), strict=True)):
        own = [row for row in rows if row["episode_index"] == number]
        measured = np.float32([state["joints"] for state in part])
        executed = np.float32([state["executed"]["joints"] for state in part])
        assert [row["frame_index"] for row in own] == list(range(len(part)))
        assert np.array_equal([row["observation.state"][:6] for row in own], measured)
        assert np.array_equal([row["action"][:6] for row in own], [*executed[1:], executed[-1]])
        assert np.array_equal(episode.measured[:, :6], measured) and np.array_equal(episode.executed[:, :6], executed)
        images = [Image.open(io.BytesIO(row["observation.images.wrist"]["bytes"])) for row in own]
        assert np.array_equal(episode.images[1], np.stack(images))


@pytest.fixture
def teleop(leader):
    """Records a second of a leader that sways. It is near the folded pose, so that the glide to it is short."""
    arm = leader(motion=lambda now: [math.sin(2 * now) / 10, 0.1, -0.1, 0, 0, 0, 0])
    timing = sets({"teleop.episode_seconds": 1, "teleop.reset_seconds": 0, "limits.speed": 1})

    def teleop(folder, *flags, status=0):
        command = ["teleop", "teleop.toml", "--yes", "--episodes", 1, "--out", folder]
        return chanter(*command, *arm.flags, *timing, *flags, status=status).stderr

    return teleop


def test_a_collection_is_not_continued_with_another_kind_of_arm_or_other_limits(teleop, wiretap):
    demonstrate("simulated", "--set", "limits.speed=1")
    error = teleop("simulated", *wiretap.bus, status=2)
    assert "recorded with a simulated arm" in error and "this is an emulated arm" in error
    wiretap.assert_only_queries_were_sent()
    assert len(listed("simulated")) == 1

    teleop("emulated", *wiretap.bus)
    before = listed("emulated")
    wiretap.sent.clear()
    assert "recorded with an emulated arm" in teleop("emulated", status=2)
    for change, words in [("speed=0.8", "speed = 1.0, and that is now 0.8"), ("table_height=-0.01", "table_height")]:
        assert f"recorded with limits.{words}" in teleop(
            "emulated", *wiretap.bus, "--set", f"limits.{change}", status=2
        )
    wiretap.assert_only_queries_were_sent()
    assert listed("emulated") == before
    teleop("emulated", *wiretap.bus)
    assert sum(entry["usable"] for entry in listed("emulated")) == 2


def test_episodes_say_what_kind_of_arm_they_had_and_are_mixed_only_on_request(teleop, wiretap):
    demonstrate("all/simulated")
    teleop("all/emulated", *wiretap.bus)
    # Only this word in its firmware's text tells the emulator from a real arm.
    mark, blank = (text.hex().upper().encode() for text in (b" emulate", b" " * 8))
    wiretap.tamper = lambda line: line.replace(mark, blank)
    teleop("all/real", *wiretap.bus)

    kinds = ["emulated", "real", "simulated"]
    entries = [entry for entry in listed("all") if entry["usable"]]
    assert [entry["arm"] for entry in entries] == kinds
    headers = [Episode(entry["path"]).metadata["chanter.episode"] for entry in entries]
    assert [json.loads(header["context"])["arm"] for header in headers] == kinds
    for pair in itertools.combinations(kinds, 2):
        folder = "-".join(pair)
        for kind in pair:
            shutil.copytree(f"all/{kind}", f"{folder}/{kind}")
        error = chanter("episodes", "export", folder, "dataset", "--images", status=2).stderr
        assert "--mixed" in error and all(f"{kind} arm" in error for kind in pair)
    assert not list(Path().glob("*dataset*"))
    report = exported("all", "--mixed")
    assert not {entry["path"] for entry in entries} & {entry["path"] for entry in report["left_out"]}
