"""Gathers the licences of other people's code in the release wheel."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

# GCC's libraries come with their exception to the GPL, but without the GPL itself. Debian and Ubuntu have it here.
GPL_3 = Path("/usr/share/common-licenses/GPL-3")
GCC_EXCEPTION = "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION"
LICENCE_NAME = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.rs$)", re.IGNORECASE)


def package_of(library: Path, prefix: Path) -> dict[str, Any]:
    """conda's record of the package that installed this file."""
    for path in prefix.glob("conda-meta/*.json"):
        package: dict[str, Any] = json.loads(path.read_text())
        if library.resolve() in (prefix / file for file in package["files"]):
            return package
    raise FileNotFoundError(f"{library} is needed, but no package in {prefix} has it. Add it to libraries.txt")


def write_library_licences(libraries: list[Path], prefix: Path, folder: Path) -> None:
    """One folder for each library, with its licence and where it came from."""
    for library in libraries:
        package = package_of(library, prefix)
        info = Path(package["extracted_package_dir"], "info")
        if not info.exists():
            raise FileNotFoundError(f"the licence of {library.name} was in {info}, which is gone. Delete {prefix}")
        own = folder / library.name
        if "GCC-exception" in package["license"]:
            own.mkdir(parents=True)
            shutil.copy(GPL_3, own)
            shutil.copy(prefix / GCC_EXCEPTION, own)
        else:
            shutil.copytree(info / "licenses", own)
        (own / "ORIGIN").write_text(
            f"{library.name} is from conda-forge's package {package['name']} {package['version']}, build "
            f"{package['build']}, without its debugging information.\nIts licence is {package['license']}. "
            "That package's recipe names its source. You may replace this library with your own build.\n"
        )


def write_crate_licences(root: Path, features: str, path: Path) -> None:
    """One file for every crate of the build, in which each text stands once."""
    command = ["cargo", "metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple", features]
    packages = json.loads(subprocess.check_output(command, cwd=root))["packages"]
    index = []
    crates_by_text = defaultdict(list)
    for crate in (package for package in packages if package["source"]):
        name = f"{crate['name']} {crate['version']}"
        index.append(f"{name}: {crate['license'] or 'see its text below'}. {crate['repository'] or ''}".strip())
        source = Path(crate["manifest_path"]).parent
        # A crate that wraps a C library has that one's licence a level down.
        for file in sorted([*source.glob("*"), *source.glob("*/*")]):
            if LICENCE_NAME.match(file.name) and file.is_file():
                crates_by_text[file.read_text(encoding="utf-8", errors="replace").strip()].append(name)
    texts = [f"{'=' * 80}\n{', '.join(names)}\n\n{text}" for text, names in crates_by_text.items()]
    heading = "Chanter is built from these Rust crates, and Rust's standard library (MIT OR Apache-2.0)."
    path.write_text("\n\n".join([heading, "\n".join(index), *texts]) + "\n", encoding="utf-8")
