"""The `chanter-models` command. PyTorch is imported only once there is work for it."""

import argparse
import json
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import BadInput
from .files import read_json
from .robot import read_robot

if TYPE_CHECKING:
    from .dataset import Dataset, Shrink
    from .training import Recipe

# A bundle's family, and how it was made.
Made = tuple[str, dict[str, object]]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


# The options that not every family has, by the families that have them.
OPTIONS = {
    "pi0.5": {"tokenizer", "padding", "precision", "plain", "robot"},
    "INTACT": {"action_stats", "precision", "encoder", "regulariser", "ood_recovery", "no_actor", "horizon", "robot"},
    "DiLA": {"action_stats", "action_mlp", "codec", "codec_stats", "horizon", "robot"},
    "DINOv2": set[str](),
}
DEFAULT_STEPS = {"intact": 4000, "cofactvla": 2500, "dila": 4000}
DEFAULT_BATCH = {"intact": 32, "cofactvla": 64, "dila": 16}
# A longer plan would not fit in a chunk.
MAX_HORIZON = 10


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="chanter-models", description="Makes policy bundles for Chanter.")
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    export = commands.add_parser(
        "export", help="turn a pi0.5, CofactVLA, INTACT, LeWM, ATLAS, DiLA or DINOv2 checkpoint into a bundle"
    )
    export.add_argument(
        "checkpoint",
        type=Path,
        help="a folder with config.json and weights, a weights file, or a name such as facebook/dinov2-small",
    )
    export.add_argument(
        "--robot", type=Path, metavar="TOML", help="what the actions mean on a PiPER; see docs/models.md"
    )
    export.add_argument(
        "--precision", choices=["f32", "bf16"], help="bf16 is for pi0.5 or INTACT on a GPU only (default: f32)"
    )
    pi05 = export.add_argument_group("pi0.5 and CofactVLA")
    pi05.add_argument("--tokenizer", type=Path, metavar="JSON", help="tokenizer.json, if the checkpoint has none")
    pi05.add_argument(
        "--padding",
        choices=["0.4.3", "0.5.0"],
        help="pad images and the state as LeRobot did up to 0.4.4, or from 0.5.0 on (default: as the checkpoint shows)",
    )
    pi05.add_argument("--cameras", nargs="+", metavar="NAME", help="those that it was trained with (default: all)")
    export.add_argument_group("world models").add_argument(
        "--action-stats",
        type=Path,
        metavar="JSON",
        help='{"mean": [...], "std": [...]} of the training actions (default: action_stats.json beside the weights)',
    )
    dila = export.add_argument_group("DiLA")
    dila.add_argument("--codec", type=Path, metavar="DINOV2", help="default: facebook/dinov2-with-registers-base")
    dila.add_argument("--codec-stats", type=Path, metavar="PT", help="RAE's statistics of that model's features")
    dila.add_argument("--action-mlp", type=Path, metavar="PT", help="if the checkpoint has none; planning needs it")
    export.set_defaults(run=run_export)

    train = commands.add_parser("train", help="train a small policy on recorded episodes")
    train.add_argument("family", choices=list(DEFAULT_STEPS), type=str.lower)
    train.add_argument(
        "episodes", type=Path, help="a folder that is searched for .mcap episodes, or a dataset exported from one"
    )
    train.add_argument("--cameras", nargs="+", metavar="NAME", help="default: all of the first episode's")
    train.add_argument("--image-size", type=positive, default=64, help="a multiple of 16 (default: %(default)s)")
    train.add_argument("--steps", type=positive, help=f"default: {DEFAULT_STEPS}")
    train.add_argument("--batch", type=positive, help=f"samples in a step (default: {DEFAULT_BATCH})")
    train.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    train.add_argument("--device", default="cpu", help="as PyTorch names it (default: %(default)s)")
    intact = train.add_argument_group("intact, which also trains LeWM and ATLAS")
    intact.add_argument("--encoder", choices=["cnn", "vit"], help="default: cnn")
    intact.add_argument("--regulariser", choices=["sigreg", "wemreg"], help="wemreg is ATLAS's (default: sigreg)")
    intact.add_argument("--ood-recovery", action="store_true", help="add ATLAS's loss that keeps novelty in the latent")
    intact.add_argument("--no-actor", action="store_true", help="as LeWM and ATLAS: the policy then plans by search")
    train.add_argument("--plain", action="store_true", help="train CofactVLA's twin, a pi0.5 without the guided loss")
    train.set_defaults(run=run_train)

    for command in (export, train):
        command.add_argument("bundle", type=Path, help="the folder to write, which must be new or empty")
        command.add_argument(
            "--horizon",
            type=int,
            choices=range(1, MAX_HORIZON + 1),
            metavar="STEPS",
            help="of a world model's plans (default: 5, or 10 for a DiLA checkpoint)",
        )
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return root


def refuse_options(arguments: argparse.Namespace, family: str, *others: str) -> None:
    foreign = set().union(*OPTIONS.values(), others) - OPTIONS[family]
    if given := sorted(option for option in foreign if getattr(arguments, option, None)):
        raise BadInput(f"--{given[0].replace('_', '-')} means nothing to {family}. Leave it out")


def lerobot_folder(checkpoint: Path) -> Path | None:
    """LeRobot's configs name a type, and INTACT's do not."""
    for folder in (checkpoint.parent if checkpoint.is_file() else checkpoint, checkpoint / "pretrained_model"):
        if (folder / "config.json").exists() and "type" in read_json(
            folder / "config.json", "Copy the whole folder again"
        ):
            return folder
    return None


def run_export(arguments: argparse.Namespace) -> Made:
    from .dila.checkpoint import is_dila
    from .dinov2 import is_dinov2

    path: Path = arguments.checkpoint
    if folder := lerobot_folder(path):
        return export_pi05(arguments, folder)
    if is_dinov2(path):
        return export_dinov2(arguments)
    return export_dila(arguments) if is_dila(path) else export_intact(arguments)


def settle_robot(arguments: argparse.Namespace, own: dict[str, Any] | None, action_size: int) -> dict[str, Any] | None:
    stated = arguments.robot and read_robot(arguments.robot, action_size)
    if own and stated and own != stated:
        raise BadInput(f"{arguments.robot} contradicts the checkpoint's dataset, which has {own}. Leave --robot out")
    if not (own or stated):
        print("The checkpoint does not say what its actions mean on a PiPER. The bundle works with", file=sys.stderr)
        print("`chanter infer`, and moves an arm once --robot or the launch file says.", file=sys.stderr)
    return own or stated


def export_pi05(arguments: argparse.Namespace, folder: Path) -> Made:
    from .cofactvla.checkpoint import load_checkpoint
    from .cofactvla.export import export

    refuse_options(arguments, "pi0.5")
    policy = load_checkpoint(folder, arguments.tokenizer, arguments.cameras, arguments.padding)
    policy.robot = settle_robot(arguments, policy.robot, len(policy.action.origin))
    export(policy, arguments.bundle, arguments.precision or "f32")
    return "cofactvla", policy.source


def export_intact(arguments: argparse.Namespace) -> Made:
    from .intact.checkpoint import load_checkpoint
    from .intact.export import export

    policy = load_checkpoint(arguments.checkpoint, arguments.action_stats)
    refuse_options(arguments, "INTACT", "cameras")
    policy.robot = settle_robot(arguments, None, len(policy.action["mean"]))
    policy.horizon = arguments.horizon or policy.horizon
    export(policy, arguments.bundle, arguments.precision or "f32")
    return "intact", policy.source


def export_dila(arguments: argparse.Namespace) -> Made:
    from .dila.checkpoint import load_checkpoint
    from .dila.export import export

    refuse_options(arguments, "DiLA", "cameras")
    files = (arguments.codec, arguments.codec_stats, arguments.action_mlp, arguments.action_stats)
    policy = load_checkpoint(arguments.checkpoint, *files)
    policy.robot = settle_robot(arguments, None, len(policy.action["mean"]))
    policy.horizon = arguments.horizon or policy.horizon
    export(policy, arguments.bundle)
    return "dila", policy.source


def export_dinov2(arguments: argparse.Namespace) -> Made:
    from .dinov2 import export, load_dinov2

    refuse_options(arguments, "DINOv2", "cameras")
    model = load_dinov2(arguments.checkpoint)
    export(model, arguments.bundle)
    return "encoder", model.source


def run_train(arguments: argparse.Namespace) -> Made:
    from .training import Recipe

    family = arguments.family
    title, run = {"intact": ("INTACT", train_intact), "cofactvla": ("pi0.5", train_pi05), "dila": ("DiLA", train_dila)}[
        family
    ]
    refuse_options(arguments, title)
    steps, batch = arguments.steps or DEFAULT_STEPS[family], arguments.batch or DEFAULT_BATCH[family]
    return family, run(arguments, Recipe(arguments.image_size, steps, batch, arguments.seed, arguments.device))


def load(arguments: argparse.Namespace, shrink: "Shrink") -> "Dataset":
    from .episodes import load_episodes
    from .lerobot_dataset import load_dataset

    is_lerobot = (arguments.episodes / "meta/info.json").exists()
    return (load_dataset if is_lerobot else load_episodes)(arguments.episodes, arguments.cameras, shrink)


def train_intact(arguments: argparse.Namespace, recipe: "Recipe") -> dict[str, object]:
    from .dataset import shrink
    from .intact.export import export
    from .intact.losses import Objective
    from .intact.train import train

    dataset = load(arguments, partial(shrink, size=recipe.image_size))
    objective = Objective(arguments.regulariser or "sigreg", arguments.ood_recovery)
    policy = train(dataset, recipe, arguments.encoder or "cnn", objective, has_actor=not arguments.no_actor)
    policy.horizon = arguments.horizon or policy.horizon
    export(policy, arguments.bundle)
    return policy.source


def train_dila(arguments: argparse.Namespace, recipe: "Recipe") -> dict[str, object]:
    from .dataset import shrink
    from .dila.export import export
    from .dila.train import train

    policy = train(load(arguments, partial(shrink, size=recipe.image_size)), recipe)
    policy.horizon = arguments.horizon or policy.horizon
    export(policy, arguments.bundle)
    return policy.source


def train_pi05(arguments: argparse.Namespace, recipe: "Recipe") -> dict[str, object]:
    from .cofactvla.export import export
    from .cofactvla.samples import shrink
    from .cofactvla.train import train

    dataset = load(arguments, partial(shrink, size=recipe.image_size))
    policy = train(dataset, recipe, guided=not arguments.plain)
    export(policy, arguments.bundle)
    return policy.source


def main(argv: list[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    bundle: Path = arguments.bundle
    try:
        # Before the work, which may take hours.
        if bundle.exists() and (bundle.is_file() or any(bundle.iterdir())):
            raise BadInput(f"{bundle} is in use, and nothing is overwritten. Name a new or empty folder")
        bundle.resolve().parent.mkdir(parents=True, exist_ok=True)
        family, source = arguments.run(arguments)
    except (BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print("interrupted; no bundle was written", file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        advice = "Report it with the lines above and the output of `pip list`"
        print(f"error: chanter-models failed, and no bundle was written. {advice}", file=sys.stderr)
        return 1
    result = {"bundle": str(bundle), "family": family, "source": source}
    print(json.dumps(result) if arguments.json else f"wrote the {source.get('found', 'INTACT')} bundle {bundle}")
    return 0
