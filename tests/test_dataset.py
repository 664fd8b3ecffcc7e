"""`chanter episodes export`, read by PyArrow, by `chanter-models` and by LeRobot itself."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from chanter_models.episodes import load_episodes
from chanter_models.lerobot_dataset import load_dataset
from harness import SCRIPTED, Episode, chanter, export, models, result, sets
from PIL import Image
from pyarrow import parquet

INSTRUCTIONS = ['lege den Würfel "sanft" ab, 红色', "0"]
RENAMED = ["--cameras", "overhead=cam_high,wrist=cam_wrist"]


@pytest.fixture
def episodes():
    for folder, instruction in enumerate(INSTRUCTIONS):
        settings = SCRIPTED | {"tasks.pick_place.instruction": json.dumps(instruction), "trials.seed": folder}
        chanter("teleop", "teleop.toml", "--episodes", 2 - folder, "--out", f"out/{folder}", *sets(settings))
    return [Episode(path) for path in sorted(Path("out").rglob("*.mcap"))]


def poses(states):
    return np.array([[*state["joints"], state["gripper"] / 0.07] for state in states], np.float32)


def actions(episode):
    return poses([state["executed"] for state in episode.states[1:] + episode.states[-1:]])


def test_rows_and_statistics_are_exact_and_need_no_ffmpeg(episodes):
    result("episodes", "export", "out", "dataset", "--images", *RENAMED, env={"PATH": "/absent"})
    rows = parquet.read_table("dataset/data/chunk-000/file-000.parquet").to_pydict()
    assert np.array_equal(rows["action"], np.concatenate([actions(episode) for episode in episodes]))
    assert np.array_equal(rows["observation.state"], np.concatenate([poses(episode.states) for episode in episodes]))
    assert rows["observation.images.cam_wrist"][-1]["bytes"] == episodes[-1].topics["/camera/wrist/image"][-1].data

    statistics = json.loads(Path("dataset/meta/stats.json").read_text())
    last = parquet.read_table("dataset/meta/episodes/chunk-000/file-000.parquet").to_pylist()[-1]
    for feature in (name for name in rows if "images" not in name):
        column = np.array(rows[feature], np.float64).reshape(len(rows["index"]), -1)
        of_last = {name: last[f"stats/{feature}/{name}"] for name in statistics[feature]}
        for values, found in [(column, statistics[feature]), (column[-last["length"] :], of_last)]:
            expected = {f"q{share:02}": np.quantile(values, share / 100, axis=0) for share in (1, 10, 50, 90, 99)}
            expected |= {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
            assert found == {"count": [len(values)]} | {
                name: pytest.approx(value, abs=1e-9) for name, value in expected.items()
            }
    pixels = np.stack([Image.open(io.BytesIO(image["bytes"])) for image in rows["observation.images.cam_high"]]) / 255
    assert np.ravel(statistics["observation.images.cam_high"]["mean"]) == pytest.approx(
        pixels.mean((0, 1, 2)), abs=0.01
    )


def test_a_failed_export_leaves_nothing_and_bad_input_is_explained(episodes):
    chanter(
        "teleop", "teleop.toml", "--episodes", 1, "--out", "failed", *sets(SCRIPTED | {"teleop.episode_seconds": 1})
    )
    for arguments, status, words in [
        (["out", "dataset"], 1, "--images"),
        (["out", "out"], 2, "nothing is overwritten"),
        (["absent", "dataset"], 2, "Name a folder of episodes"),
        (["failed", "dataset"], 2, "--failures"),
        (["out", "dataset", "--cameras", "wirst"], 2, "one of: overhead, wrist"),
        (["out", "dataset", "--cameras", "wrist=../up"], 2, "a name of its own"),
    ]:
        assert words in chanter("episodes", "export", *arguments, status=status, env={"PATH": "/absent"}).stderr
    chanter("teleop", "teleop.toml", "--episodes", 1, "--out", "out/2", *sets(SCRIPTED | {"cameras.wrist.width": 128}))
    assert "choose with --cameras" in chanter("episodes", "export", "out", "dataset", status=2).stderr
    assert not list(Path().glob("*dataset*"))


@pytest.mark.parametrize("mode", ["--images", pytest.param("--codec=av1", marks=pytest.mark.all)])
def test_a_dataset_trains_as_its_episodes_do(episodes, mode):
    chanter("episodes", "export", "out", "dataset", mode)
    ours, theirs = (
        load(Path(folder), None, lambda image: image)
        for load, folder in [(load_episodes, "out"), (load_dataset, "dataset")]
    )
    for one, other in zip(ours.episodes, theirs.episodes, strict=True):
        assert one.instruction == other.instruction
        assert np.allclose(one.measured, other.measured, atol=1e-6) and np.allclose(
            one.executed[1:], other.executed[1:], atol=1e-6
        )
        assert np.abs(np.subtract(one.images, other.images, dtype=int)).mean() < 4
    assert models("train", "cofactvla", "dataset", "bundle", "--steps", 1, "--image-size", 32) == 0


@pytest.mark.all
@pytest.mark.parametrize("mode", ["--codec=av1", "--codec=h264", "--images"])
def test_lerobot_reads_each_rows_text_values_and_frame(episodes, mode):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    chanter("episodes", "export", "out", "dataset", mode, *RENAMED)
    dataset, index = LeRobotDataset("local/test", root="dataset", video_backend="pyav"), 0
    assert len(dataset) == sum(len(episode.states) for episode in episodes)
    for number, episode in enumerate(episodes):
        recorded = (
            np.stack([Image.open(io.BytesIO(frame.data)) for frame in episode.topics["/camera/wrist/image"]]) / 255
        )
        states, wanted = poses(episode.states), actions(episode)
        for frame in range(len(states)):
            item = dataset[index + frame]
            assert item["task"] == episode.metadata["chanter.episode"]["instruction"] == INSTRUCTIONS[number // 2]
            assert (item["episode_index"], item["frame_index"]) == (number, frame)
            assert np.array_equal(item["observation.state"], states[frame]) and np.array_equal(
                item["action"], wanted[frame]
            )
            # No other frame is nearer, but for those of an arm at rest.
            errors = np.abs(recorded - item["observation.images.cam_wrist"].permute(1, 2, 0).numpy()).mean((1, 2, 3))
            assert errors[frame] < min(0.04, errors.min() + 0.002)
        index += len(states)


@pytest.mark.all
def test_lerobot_fine_tunes_on_it_and_the_checkpoint_knows_its_units(episodes, monkeypatch):
    from lerobot.scripts import lerobot_train
    from lerobot_pi05 import Shape, resized, write_tokenizer

    chanter("episodes", "export", "out", "dataset", *RENAMED)
    options = {
        "dataset.repo_id": "local/test",
        "dataset.root": "dataset",
        "dataset.video_backend": "pyav",
        "policy.type": "pi05",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "policy.image_resolution": "[56,56]",
        "policy.text_tokenizer_name": write_tokenizer(Path("tokenizer").resolve(), 512),
        "trackio.enable": "false",
        "output_dir": "trained",
        "steps": 3,
        "batch_size": 2,
        "num_workers": 0,
    }
    monkeypatch.setattr(sys, "argv", ["lerobot-train", *(f"--{key}={value}" for key, value in options.items())])
    with resized(Shape(4, 1, (32, 64), (64, 128), (32, 48), 16, 512)):
        lerobot_train.main()

    assert export("trained/checkpoints/last", "bundle") == 0
    assert json.loads(Path("bundle/bundle.json").read_text())["robot"]["gripper_scale"] == 0.07
    policy = {"policies.mine.bundle": "bundle", "policies.mine.cameras": '{cam_high="overhead",cam_wrist="wrist"}'}
    assert result(
        "trials", "teleop.toml", *sets(SCRIPTED | policy | {"trials.layouts": 1, "tasks.pick_place.seconds": 1})
    )["complete"]
