#!/usr/bin/env python3
"""Builds the release wheel: Chanter with RealSense and gamepad support, their libraries, and every licence.

It needs x86-64 Debian or Ubuntu with Rust, a C compiler and micromamba, and no root. It prints the wheel's path.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from licences import write_crate_licences, write_library_licences

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "target/wheel"
FEATURES = "--features=realsense,gamepad"
# The binary is linked against this glibc, whatever the builder has. Ubuntu 22.04 has 2.35, and libudev needs 2.34.
GLIBC = "2.34"
TOOLS = ["python=3.12", "pip", "wheel", f"sysroot_linux-64={GLIBC}"]
# Within the environment that pip installs into, where the binary is bin/chanter.
LIBRARY_FOLDER = "lib/chanter"


def run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, env=os.environ | (env or {}), cwd=ROOT, stdout=sys.stderr, check=True)


def conda_environment(prefix: Path, packages: list[str]) -> Path:
    """Makes it, unless it was made from the same list before."""
    stamp = prefix / "packages.txt"
    wanted = "\n".join(packages)
    if not (stamp.exists() and stamp.read_text() == wanted):
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *channel, *packages)
        stamp.write_text(wanted)
    return prefix


def build_bare_wheel(python: Path, libraries: Path, sysroot: Path, profile: str, folder: Path) -> Path:
    """A wheel whose binary looks for libraries that are not in it yet."""
    link_arguments = [
        f"--sysroot={sysroot}",
        f"-B{sysroot}/usr/lib64",
        # The older kind of tag outranks LD_LIBRARY_PATH, on which ROS and conda put their own copies.
        f"-Wl,--disable-new-dtags,-rpath,$ORIGIN/../{LIBRARY_FOLDER}",
    ]
    tag = f"--compatibility=manylinux_{GLIBC.replace('.', '_')}"
    maturin = [FEATURES, f"--profile={profile}", tag, "--", *(f"-Clink-arg={part}" for part in link_arguments)]
    env = {
        "MATURIN_PEP517_ARGS": shlex.join(maturin),
        "PKG_CONFIG": f"{libraries}/bin/pkg-config",
        "PKG_CONFIG_PATH": f"{libraries}/lib/pkgconfig",
        # librealsense's pkg-config file names the wrong folder, so the linker is told as well.
        "LIBRARY_PATH": f"{libraries}/lib",
    }
    run(python, "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", folder, ROOT, env=env)
    (wheel,) = folder.glob("*.whl")
    return wheel


def needed_libraries(binary: Path, libraries: Path, sysroot: Path) -> list[Path]:
    """All but glibc's. The oldest supported glibc's own loader finds them, and fails if any needs a newer one."""
    glibc = sysroot / "lib64"
    loader = [f"{glibc}/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", f"{glibc}:{libraries}/lib"]
    subprocess.run([*loader, binary, "--version"], stdout=subprocess.DEVNULL, check=True)
    listing = subprocess.check_output([*loader, "--list", binary], text=True)
    found = [Path(path) for path in re.findall(r"=> (.+) \(0x", listing)]
    return [path for path in found if path.parent != glibc]


def add_libraries(unpacked: Path, libraries: Path, sysroot: Path) -> None:
    (data,) = unpacked.glob("*.data")
    (metadata,) = unpacked.glob("*.dist-info")
    needed = needed_libraries(data / "scripts/chanter", libraries, sysroot)
    folder = data / "data" / LIBRARY_FOLDER
    folder.mkdir(parents=True)
    for library in needed:
        # Each keeps its name, so that ONNX Runtime shares this libstdc++ and does not load a second one.
        run("strip", "--strip-debug", "-o", folder / library.name, library)
    write_library_licences(needed, libraries, metadata / "licenses/libraries")
    write_crate_licences(ROOT, FEATURES, metadata / "licenses/crates.txt")


def build(out: Path, profile: str, libraries: Path | None) -> Path:
    tools = conda_environment(WORK / "tools", TOOLS)
    python = tools / "bin/python3"
    sysroot = tools / "x86_64-conda-linux-gnu/sysroot"
    if libraries is None:
        lines = (ROOT / "packaging/libraries.txt").read_text().splitlines()
        libraries = conda_environment(WORK / "libraries", [line for line in lines if not line.startswith("#")])

    with tempfile.TemporaryDirectory(dir=WORK) as name:
        scratch = Path(name)
        wheel = build_bare_wheel(python, libraries, sysroot, profile, scratch)
        run(python, "-m", "wheel", "unpack", "--dest", scratch / "unpacked", wheel)
        (unpacked,) = (scratch / "unpacked").iterdir()
        add_libraries(unpacked, libraries, sysroot)
        run(python, "-m", "wheel", "pack", "--dest-dir", scratch, unpacked)
        out.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(wheel, out / wheel.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist in the source")
    parser.add_argument("--profile", default="release", help="Cargo's profile (default: %(default)s)")
    parser.add_argument(
        "--libraries", type=Path, metavar="PREFIX", help="a conda environment that already has packaging/libraries.txt"
    )
    arguments = parser.parse_args()
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit("error: the release wheel is for x86-64 Linux only. Elsewhere, use `pip install .`")
    if absent := [program for program in ("cargo", "cc", "strip", "micromamba") if not shutil.which(program)]:
        sys.exit(f"error: {', '.join(absent)} must be on the PATH. See docs/install.md")
    try:
        print(build(arguments.out, arguments.profile, arguments.libraries and arguments.libraries.resolve()))
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: no wheel was written, because {Path(error.cmd[0]).name} failed as shown above")
    except OSError as error:
        sys.exit(f"error: no wheel was written: {error}")


if __name__ == "__main__":
    main()
