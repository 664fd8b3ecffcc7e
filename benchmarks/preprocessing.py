"""From a tick to the model's input, for two 640x480 cameras and models that take 224 pixels."""

import tempfile
from dataclasses import replace
from pathlib import Path

import random_models
from chanter_models.cofactvla.export import export as export_vla
from chanter_models.intact.encoders import SmallCnn
from chanter_models.intact.export import export as export_intact
from chanter_models.intact.network import WorldModel
from chanter_models.robot import recorded_convention
from common import result

SECONDS = 60


def small_bundles(folder: Path) -> list[Path]:
    """Their layers are narrow, so that an answer fits in a tick on a CPU. Their inputs are of the papers' size."""
    narrow = dict.fromkeys(["vision_width", "vision_hidden", "width", "hidden", "expert_width", "expert_hidden"], 32)
    vla = random_models.cofactvla(
        replace(random_models.PI05, depth=3, vision_depth=1, heads=2, head_width=16, **narrow)
    )
    vla.robot = recorded_convention(10) | {"action": "absolute", "gripper_scale": 0.07}
    export_vla(vla, folder / "cofactvla-224")
    model = WorldModel(SmallCnn(224, 96), replace(random_models.INTACT, depth=1))
    export_intact(replace(random_models.intact(), cameras=["overhead", "wrist"], model=model), folder / "intact-224")
    return [folder / "intact-224", folder / "cofactvla-224"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for bundle in small_bundles(Path(scratch)):
            report = result("bench", bundle, "--seconds", SECONDS, "--set=policies.bench.replan_ticks=1")
            times = report["stages_ms"]["preprocess"]
            print(
                f"{bundle.name}: p50 {times['p50']:.3f} ms, p99 {times['p99']:.3f} ms, of {report['answers']} answers"
            )
