"""The `chanter-models` command. PyTorch is imported only once there is work for it."""

import argparse
import json
import sys
from pathlib import Path

from .errors import BadInput


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="chanter-models", description="Makes policy bundles for Chanter.")
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    export = commands.add_parser("export", help="turn an INTACT checkpoint into a bundle")
    export.add_argument("checkpoint", type=Path, help="a folder with config.json and weights, or a weights file in one")
    export.add_argument(
        "--action-stats",
        type=Path,
        metavar="JSON",
        help='{"mean": [...], "std": [...]} of the training actions (default: action_stats.json beside the weights)',
    )
    export.add_argument(
        "--robot", type=Path, metavar="TOML", help="what the actions mean on a PiPER; see docs/models.md"
    )
    export.set_defaults(run=run_export)

    train = commands.add_parser("train", help="train a small policy on recorded episodes")
    train.add_argument("family", choices=["intact"])
    train.add_argument("episodes", type=Path, help="a folder that is searched for .mcap episodes")
    train.add_argument("--cameras", nargs="+", metavar="NAME", help="default: all of the first episode's")
    train.add_argument("--encoder", choices=["cnn", "vit"], default="cnn", help="default: %(default)s")
    train.add_argument("--image-size", type=positive, default=64, help="a multiple of 16 (default: %(default)s)")
    train.add_argument("--steps", type=positive, default=4000, help="default: %(default)s")
    train.add_argument("--batch", type=positive, default=32, help="windows in a step (default: %(default)s)")
    train.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    train.add_argument("--device", default="cpu", help="as PyTorch names it (default: %(default)s)")
    train.set_defaults(run=run_train)

    for command in (export, train):
        command.add_argument("bundle", type=Path, help="the folder to write, which must be new or empty")
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return root


def run_export(arguments: argparse.Namespace) -> dict[str, object]:
    from .intact.checkpoint import load_checkpoint
    from .intact.export import export
    from .robot import read_robot

    policy = load_checkpoint(arguments.checkpoint, arguments.action_stats)
    if arguments.robot:
        policy.robot = read_robot(arguments.robot, len(policy.action_mean))
    export(policy, arguments.bundle)
    if not policy.robot:
        print("The checkpoint does not say what its actions mean on a PiPER. The bundle works with", file=sys.stderr)
        print("`chanter infer`, and moves an arm once --robot or the launch file says.", file=sys.stderr)
    return policy.source


def run_train(arguments: argparse.Namespace) -> dict[str, object]:
    from .episodes import load_episodes
    from .intact.export import export
    from .intact.train import Recipe, train

    names = ("encoder", "image_size", "steps", "batch", "seed", "device")
    recipe = Recipe(**{name: getattr(arguments, name) for name in names})
    policy = train(load_episodes(arguments.episodes, arguments.cameras, recipe.image_size), recipe)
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
        source = arguments.run(arguments)
    except (BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print("interrupted; no bundle was written", file=sys.stderr)
        return 1
    result = {"bundle": str(bundle), "family": "intact", "source": source}
    print(json.dumps(result) if arguments.json else f"wrote the INTACT bundle {bundle}")
    return 0
