import io
import json
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import Episode, chanter, ledger, sets, wait_for, wait_for_ticks
from mcap.exceptions import EndOfFile
from mcap.reader import NonSeekingReader
from PIL import Image


def test_an_episode_holds_what_happened_in_foxgloves_schemas():
    instruction = 'gehe zum Würfel, "schnell"'
    chanter(
        "trials", "expert.toml", "--out", "out", *sets({"trials.layouts": 1, "tasks.reach.instruction": instruction})
    )
    trial = ledger("out")[0]
    episode = Episode(Path("out", trial["episode"]))

    header = episode.metadata["chanter.episode"]
    assert (header["format"], header["instruction"]) == ("1", instruction)
    assert json.loads(header["context"])["task"]["name"] == "reach"
    assert json.loads(episode.metadata["chanter.outcome"]["outcome"])["success"] == trial["success"]
    assert episode.attachments["launch.toml"] == Path("expert.toml").read_bytes()
    assert [state["tick"] for state in episode.states] == list(range(50))

    for camera in ("overhead", "wrist"):
        schema = episode.schemas[f"/camera/{camera}/image"]
        assert (schema.name, schema.encoding) == ("foxglove.CompressedImage", "protobuf")
        frames, (goal,) = episode.topics[f"/camera/{camera}/image"], episode.topics[f"/goal/{camera}/image"]
        assert set(np.diff([frame.timestamp.ToNanoseconds() for frame in frames])) == {100_000_000}
        first, last, goal = (np.asarray(Image.open(io.BytesIO(m.data)), float) for m in (frames[0], frames[-1], goal))
        assert first.shape == (240, 320, 3)
        assert abs(last - goal).mean() < abs(first - goal).mean() / 2

        (calibration,) = episode.topics[f"/camera/{camera}/calibration"]
        field_of_view = np.degrees(2 * np.arctan(np.array([160, 120]) / calibration.K[0]))
        assert field_of_view == pytest.approx([55, 43], abs=0.5)

    # Row 0 of a chunk is what was requested one tick after its observation.
    for chunk in episode.topics["/chunk"]:
        assert chunk["rows"][0]["joints"] == pytest.approx(episode.states[chunk["tick"] + 1]["requested"]["joints"])


def test_an_episode_has_each_joints_velocity_and_effort():
    chanter("trials", "expert.toml", "--out", "out", *sets({"trials.layouts": 1}))
    episode = Episode(Path("out", ledger("out")[0]["episode"]))
    angles, velocities, efforts = (
        np.array([state[key] for state in episode.states]) for key in ("joints", "velocities", "efforts")
    )
    assert np.abs(velocities).max() > 0.2
    assert velocities == pytest.approx(np.gradient(angles, 0.1, axis=0), abs=0.06)
    # Gravity does not turn the base, and the elbow holds up about 1.3 kg at 0.25 m.
    assert np.all(efforts[:, 0] == 0) and np.all((efforts[:, 2] > -5) & (efforts[:, 2] < -2))
    assert all(state["gripper_effort"] == 0 for state in episode.states)
    plotted = [message.joints for message in episode.topics["/joint_states"]]
    assert [[joint.velocity for joint in joints[:6]] for joints in plotted] == velocities.tolist()
    assert [[joint.effort for joint in joints[:6]] for joints in plotted] == efforts.tolist()
    assert {"velocities", "efforts"} <= set(json.loads(episode.schemas["/state"].data)["properties"])


def test_a_killed_run_leaves_a_readable_recording_without_an_outcome(start):
    process = start("run", "demo.toml", "--out", "out", *sets())
    wait_for_ticks("out/episode.mcap")
    # The first flush is whole once the second has begun.
    wait_for(lambda: b'"tick":7,"mode"' in Path("out/episode.mcap").read_bytes(), "more ticks")
    process.kill()
    process.wait()
    ticks, contents = [], Path("out/episode.mcap").read_bytes()
    with pytest.raises(EndOfFile):
        for _, _, message in NonSeekingReader(io.BytesIO(contents)).iter_messages(["/state"], log_time_order=False):
            ticks.append(json.loads(message.data)["tick"])
    assert ticks[:5] == [0, 1, 2, 3, 4]
    assert b"chanter.outcome" not in contents


def test_a_full_disk_ends_the_run_with_a_clear_error(start):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    process = start("run", "expert.toml", "--out", "out", *sets(), preexec_fn=limit_file_size)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "cannot record to out/episode.mcap" in errors and "panicked" not in errors
