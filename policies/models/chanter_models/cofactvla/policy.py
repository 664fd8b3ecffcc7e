"""Everything that a bundle is made from, whether it was read from a checkpoint or trained here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .sizes import Sizes

PERIODS = (0.004, 4.0)


@dataclass(frozen=True)
class Method:
    """By the official code's names, with its defaults. An `opg_scale` of 1 turns both OPG and CCR off."""

    opg_scale: float = 2.0
    use_ccr: bool = True
    ccr_layers: tuple[int, ...] = (15, 16)
    ccr_beta: float = 0.15
    ccr_top_k: int = 4
    ccr_eps: float = 1e-5
    num_inference_steps: int = 10

    @property
    def name(self) -> str:
        return "CofactVLA" if self.opg_scale > 1 else "plain pi0.5"


@dataclass(frozen=True)
class Scaling:
    """The model sees (value - origin) / unit + at_origin. Each of LeRobot's modes is exactly of this form."""

    origin: list[float]
    unit: list[float]
    at_origin: float
    # The lower and the upper end of most of the training data, if the checkpoint says.
    seen: list[list[float]] | None


@dataclass
class Policy:
    sizes: Sizes
    weights: Mapping[str, Tensor]
    method: Method
    cameras: list[str]
    tokenizer: str
    max_tokens: int
    rows: int
    state: Scaling
    action: Scaling
    # For each number in an action, whether it is counted from the state.
    relative: list[bool]
    source: dict[str, object]
    robot: dict[str, Any] | None = None
    periods: tuple[float, float] = PERIODS
    # What fills the margins of an image, and how many numbers of state the prompt has if more than the robot's.
    image_margin: float = -1.0
    prompt_states: int = 0


def prompt(instruction: str, bins: list[int]) -> str:
    task = instruction.strip().replace("_", " ").replace("\n", " ")
    return f"Task: {task}, State: {' '.join(map(str, bins))};\nAction: "
