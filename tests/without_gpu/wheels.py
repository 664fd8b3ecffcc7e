"""Where the GPU checks install and build what they need, on first use."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / "target/gpu-checks"


def cached(name: str, recipe: str, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` makes once for each `recipe`. An interrupted or concurrent first use is safe."""
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = CACHE / f"{name}.unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            fill(unfinished)
            unfinished.rename(folder)
    return folder


def call(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def wheels(name: str, *requirements: str) -> Path:
    """A folder with these wheels in it, and none of their dependencies."""

    def install(folder: Path) -> None:
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--target"]
        call(sys.executable, "-m", "pip", "install", *options, folder, *requirements)

    return cached(name, f"{sys.implementation.cache_tag} {requirements}", install)
