"""What a model's actions mean on a PiPER: the `robot` entry of a bundle."""

import re
import sys
from pathlib import Path
from typing import Any

from .errors import BadInput

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

AXES = ["joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "gripper"]


def recorded_convention(rate_hz: float) -> dict[str, Any]:
    """For models trained on Chanter's own episodes."""
    return {
        "rate_hz": rate_hz,
        "action": "delta",
        "order": AXES,
        "signs": [1] * len(AXES),
        "joint_unit": "rad",
        "gripper_scale": 1.0,
    }


def convention_of(names: object) -> dict[str, Any] | None:
    """For the columns of a dataset that Chanter exported, whose names give their units. It records at 10 Hz."""
    if not isinstance(names, list) or names[:-1] != [f"{joint}.rad" for joint in AXES[:-1]]:
        return None
    gripper = re.fullmatch(r"gripper\.fraction_of_(\d+)mm", str(names[-1]))
    return gripper and recorded_convention(10) | {"action": "absolute", "gripper_scale": int(gripper[1]) / 1000}


def read_robot(path: Path, action_size: int) -> dict[str, Any]:
    """Checks the shape of the file. Chanter checks its meaning whenever it opens the bundle."""
    try:
        robot = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: {error}. docs/models.md shows such a file") from error
    keys = list(recorded_convention(10))
    if set(robot) != set(keys):
        raise BadInput(f"{path} has the keys {list(robot)}, and needs exactly {keys}")
    for key in ("order", "signs"):
        if not isinstance(robot[key], list) or len(robot[key]) != action_size:
            raise BadInput(f"{path}: {key} must list {action_size} entries, one for each number in an action")
    return robot
