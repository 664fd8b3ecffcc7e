"""Fresh random weights, saved and run by LeRobot itself."""

import numpy as np
import pytest
import torch
from harness import export, infer, vla_case
from PIL import Image

pytestmark = pytest.mark.all
TOLERANCE = 2e-4
NAMES = [f"joint{number}.pos" for number in range(1, 7)] + ["gripper.pos"]


def saved(folder, seed, *export_options, **config):
    from lerobot_pi05 import Reference, Shape

    torch.manual_seed(seed)
    shape = Shape(5, 2, (32, 64), (64, 128), (32, 48), 16, 512)
    reference = Reference(folder / "checkpoint", shape, image_resolution=(56, 56), **config)
    reference.policy.save_pretrained(reference.folder)
    assert export(reference.folder, folder / "bundle", *export_options) == 0
    return reference


def assert_same(bundle, case, expected):
    assert np.abs(infer(bundle, case)["actions"] - expected).max() < TOLERANCE


def test_actions_and_real_time_chunking_match_lerobot(tmp_path):
    from lerobot.policies.rtc.configuration_rtc import RTCConfig

    reference = saved(tmp_path, 1, rtc_config=RTCConfig(enabled=True))
    low, high = torch.tensor([[-1, 0.2, -2, -1, -1, -1.5, 0], [1, 2.2, -0.1, 1, 1, 1.5, 1]])
    # Other proportions too, and one that is enlarged.
    for name, size in [("cam_high", (333, 601)), ("cam_wrist", (40, 23))]:
        Image.open(vla_case()["images"][name]).resize(size).save(f"{name}.png")
    case = vla_case(images={name: f"{name}.png" for name in ("cam_high", "cam_wrist")}, instruction="Öffne_die Tür 2")

    def chunk(**guidance):
        return reference.actions(
            reference.policy.predict_action_chunk(
                reference.batch(case), noise=torch.tensor([case["noise"]]), **guidance
            )
        )

    free = chunk()
    assert_same("bundle", case, free)
    for rows, delay, horizon in [(40, 3, 10), (6, 0, 10), (4, 7, 10), (45, 8, 25)]:
        left = torch.rand(1, rows, 7) * 2 - 1
        guided = chunk(prev_chunk_left_over=left, inference_delay=delay, execution_horizon=horizon)
        assert np.abs(guided - free).max() > 0.1
        committed = ((left[0] + 1) / 2 * (high - low) + low).tolist()
        assert_same(
            "bundle", case | {"committed": committed, "inference_delay": delay, "execution_horizon": horizon}, guided
        )


@pytest.mark.parametrize("names", [NAMES, None])
def test_relative_actions_and_mean_and_deviation_match_lerobot(tmp_path, names):
    from lerobot.configs.types import NormalizationMode

    modes = {"VISUAL": NormalizationMode.IDENTITY} | dict.fromkeys(["STATE", "ACTION"], NormalizationMode.MEAN_STD)
    options = {"use_relative_actions": True, "action_feature_names": names, "normalization_mapping": modes}
    reference, noise = (
        saved(tmp_path, 2, chunk_size=20, n_action_steps=20, num_inference_steps=7, **options),
        torch.randn(1, 20, 32),
    )
    case = vla_case(noise=noise[0].tolist())
    assert_same(
        "bundle", case, reference.actions(reference.policy.predict_action_chunk(reference.batch(case), noise=noise))
    )


def test_each_ablation_matches_the_same_one_on_lerobots_modules(tmp_path):
    from lerobot_pi05 import opg

    reference, case = saved(tmp_path, 3), vla_case()
    seen = []
    for settings, layers, guide in [
        ({"ccr": True}, (2, 3), lambda factual, _: factual),
        ({"guidance": "opg", "guidance_scale": 1}, (), lambda factual, textless: opg(factual, textless, 1)),
        ({"guidance": "cag", "guidance_scale": 3}, (), lambda factual, textless: textless + 3 * (factual - textless)),
        ({"guidance": "opg", "ccr": True}, (2, 3), opg),
    ]:
        expected = reference.actions(
            reference.two_branches(reference.batch(case), torch.tensor([case["noise"]]), layers, guide)
        )
        assert all(np.abs(expected - other).max() > 10 * TOLERANCE for other in seen)
        seen.append(expected)
        assert_same("bundle", case | {"settings": settings}, expected)


def test_old_padding_is_lerobots_with_darker_margins_and_a_padded_state(tmp_path, monkeypatch):
    from lerobot_pi05 import modeling

    reference, case = saved(tmp_path, 4, "--padding", "0.4.3"), vla_case()
    resize = modeling.resize_with_pad_torch
    monkeypatch.setattr(
        modeling,
        "resize_with_pad_torch",
        lambda image, *size: resize(image, *size) + resize(torch.ones_like(image), *size).round() - 1,
    )
    [writer] = [step for step in reference.before.steps if "PrepareState" in type(step).__name__]
    write = type(writer).__call__

    def write_padded(step, transition):
        observation = transition["observation"]
        observation["observation.state"] = modeling.pad_vector(observation["observation.state"], 32)
        return write(step, transition)

    monkeypatch.setattr(type(writer), "__call__", write_padded)
    expected = reference.policy.predict_action_chunk(reference.batch(case), noise=torch.tensor([case["noise"]]))
    assert_same("bundle", case, reference.actions(expected))
