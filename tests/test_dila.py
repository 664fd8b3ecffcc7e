"""DiLA: the authors' layout against their outputs, the built-in model, and training."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from harness import ROOT, chanter, export, infer, models, result, sets
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from mcap_protobuf.decoder import DecoderFactory
from PIL import Image
from seeded import seeded, seeded_frames

VECTORS = ROOT / "tests/vectors/dila_tiny"
EXPECTED = json.loads((VECTORS / "expected.json").read_text())
FRAMES = seeded_frames(16)


def tensors_of(file):
    return {name: seeded(name, shape) for name, shape in json.loads((VECTORS / file).read_text()).items()}


def save_dila_checkpoint(folder):
    """With its codec, as the authors save them."""
    (folder / "codec").mkdir()
    config = json.loads((VECTORS / "codec_config.json").read_text())
    (folder / "codec/config.json").write_text(json.dumps(config | {"model_type": "dinov2_with_registers"}))
    safetensors.torch.save_file(tensors_of("codec_shapes.json"), folder / "codec/model.safetensors")
    torch.save({"mean": seeded("mean", [24, 16, 16]), "var": seeded("var", [24, 16, 16]).exp()}, folder / "stats.pt")
    torch.save({"model": tensors_of("shapes.json"), "steps": 1}, folder / "dila.pt")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A checkpoint, its codec and their bundle."""
    folder = tmp_path_factory.mktemp("dila")
    save_dila_checkpoint(folder)
    assert export(folder / "dila.pt", folder / "bundle", *codec(folder)) == 0
    return folder


def codec(folder):
    return ["--codec", folder / "codec", "--codec-stats", folder / "stats.pt"]


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demos") / "demos"
    chanter("trials", ROOT / "launch/demonstrations.toml", "--out", folder, *sets({"trials.layouts": 10}))
    return sorted(folder.glob("episodes/*"))


def png(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def replace_frames(source, target, images):
    """The first ticks of an episode, with other images from every camera."""
    with source.open("rb") as old, Path(target).open("wb") as new:
        reader, writer, channels, tick = make_reader(old), Writer(new, compression=CompressionType.NONE), {}, 0
        writer.start()
        metadata = {record.name: record.metadata for record in reader.iter_metadata()}
        writer.add_metadata("chanter.episode", metadata["chanter.episode"])
        writer.add_attachment(0, 0, "launch.toml", "text/plain", b"#")
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            data = message.data
            if tick == len(images):
                break
            if re.fullmatch("/camera/.*/image", channel.topic):
                image = DecoderFactory().decoder_for(channel.message_encoding, schema)(data)
                image.data = images[tick]
                data = image.SerializeToString()
            if channel.topic not in channels:
                channels[channel.topic] = writer.register_channel(channel.topic, channel.message_encoding, 0)
            writer.add_message(channels[channel.topic], message.log_time, data, message.log_time)
            tick += channel.topic == "/state"
        writer.add_metadata("chanter.outcome", metadata["chanter.outcome"])
        writer.finish()


def test_latent_actions_and_their_transfer_are_the_authors(files, demos):
    replace_frames(demos[0], "seeded.mcap", [png(frame) for frame in FRAMES])
    chanter("dila", "actions", files / "bundle", "seeded.mcap", "--camera", "overhead", "--out", "actions")
    (episode,) = json.loads(Path("actions/latent_actions.json").read_text())["episodes"]
    np.testing.assert_allclose(episode["latent_actions"], EXPECTED["latent_actions"], atol=1e-4)

    Path("scene.png").write_bytes(png(FRAMES[-1]))
    made = result("dila", "transfer", files / "bundle", "seeded.mcap", "scene.png", "--camera", "overhead")
    features = safetensors.numpy.load_file(made["features"])["features"].reshape(16, 256, -1)
    np.testing.assert_allclose(features[1:4, ::51], EXPECTED["transferred"], atol=5e-4)
    assert made["picture"] is None


def test_structure_and_costs_are_the_authors_and_mppi_keeps_within_their_range(files):
    for name, frame in [("now.png", FRAMES[0]), ("goal.png", FRAMES[-1])]:
        Path(name).write_bytes(png(frame))
    case = {"images": {"pixels": "now.png"}, "goal": {"pixels": "goal.png"}, "samples": 8, "rounds": 2}
    found = infer(files / "bundle", case | {"candidates": (4 * seeded("candidates", [2, 10, 4])).tolist()})
    np.testing.assert_allclose(found["latent"][::16], EXPECTED["structure"], atol=1e-4)
    np.testing.assert_allclose(found["costs"], EXPECTED["costs"], rtol=1e-3)
    assert np.shape(found["actions"]) == (10, 4) and np.abs(found["actions"]).max() <= 1


def test_a_checkpoint_may_lack_its_action_mlp_but_nothing_else(files, capsys):
    tensors = tensors_of("shapes.json")
    torch.save({name: one for name, one in tensors.items() if not name.startswith("Action_decoder")}, "early.pt")
    assert export("early.pt", "early", *codec(files)) == 0
    assert "is no policy" in chanter("trials", "dila.toml", "--set", "policies.dila.bundle=early", status=2).stderr

    del tensors["content_fusion.content_memory.mamba_stack.norm.bias"]
    torch.save({"module": tensors}, "cut.pt")
    for arguments, words in [(codec(files), "1 missing: content_fusion.content_memory"), ([], "--codec-stats")]:
        assert export("cut.pt", "cut", *arguments) == 2
        assert words in capsys.readouterr().err


def test_the_probe_is_numpys_least_squares_and_finds_the_real_actions(demos):
    scores = result("dila", "actions", "builtin:dila-reach", demos[0].parent, "--out", "out")["probe_r2"]
    episodes = json.loads(Path("out/latent_actions.json").read_text())["episodes"]
    latent, real = (np.array([one[key] for one in episodes]) for key in ("latent_actions", "real_actions"))
    assert latent.shape == (10, 45, 16)
    inputs, errors = np.pad(latent, [(0, 0), (0, 0), (0, 1)], constant_values=1), []
    ridge = np.sqrt(1e-4 * np.square(latent).sum() / 16) * np.eye(16, 17)
    for fold in range(5):
        others = np.arange(10) % 5 != fold
        rows, wanted = np.vstack([*inputs[others], ridge]), np.vstack([*real[others], np.zeros((16, 7))])
        errors.extend(inputs[~others] @ np.linalg.lstsq(rows, wanted)[0] - real[~others])
    expected = 1 - np.square(errors).mean(axis=(0, 1))[:6] / real.var(axis=(0, 1))[:6]
    assert list(scores.values()) == [*map(pytest.approx, expected), None]
    assert scores["joint1"] > 0.7


def test_a_transfer_is_drawn_under_its_source(demos):
    made = result("dila", "transfer", "builtin:dila-reach", demos[0], demos[1])
    assert made["steps"] == 9 and Image.open(made["picture"]).size == (640, 96)
    assert "it is not DiLA" in chanter("dila", "actions", "builtin:intact-reach", demos[0], status=2).stderr


def test_the_built_in_model_reaches_its_own_goals_and_not_others():
    cells = result("trials", "dila.toml", *sets({"trials.layouts": 5, "recording.enabled": "false"}))["cells"]
    assert cells[0]["successes"] >= 3 and cells[1]["successes"] <= 1


def test_training_learns_and_its_bundle_plans(demos, capsys):
    assert models("train", "dila", demos[0].parent, "mine") == 2
    assert "Choose with --cameras" in capsys.readouterr().err
    options = ["--cameras", "overhead", "--steps", 120, "--batch", 4, "--image-size", 32, "--horizon", 2]
    assert models("train", "dila", demos[0].parent, "mine", *options) == 0
    first, last = map(float, re.findall(r"pose ([\d.]+)", capsys.readouterr().err))
    assert last < 0.7 * first
    settings = {"policies.dila.bundle": "mine", "trials.layouts": 1, "tasks.reach.seconds": 1}
    assert result("trials", "dila.toml", *sets(settings))["complete"]
