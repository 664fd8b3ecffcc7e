"""The release wheel, which `tests/run --all` builds from the `checked` profile."""

import json
import re
import site
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, SYSTEM, TARGET, VECTORS, chanter, release_wheel, result, sets
from test_realsense import record_bag, rig

# Ubuntu 22.04's.
NEWEST_GLIBC = (2, 35)


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def install(folder, *options, python=sys.executable):
    """Into a new environment. It has no pip of its own, like one that uv makes."""
    output_of(python, "-m", "venv", "--without-pip", folder)
    output_of(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-index", *options)
    return folder


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Do not change it."""
    return install(tmp_path_factory.mktemp("wheel") / "my env", release_wheel())


def test_the_extra_is_what_chanter_models_needs_and_names_none_of_our_packages():
    ours, models = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "policies/models")
    )
    assert ours["optional-dependencies"] == {"models": models["dependencies"]}
    assert "dependencies" not in ours and not [name for name in models["dependencies"] if "chanter" in name]


@pytest.mark.all
def test_it_installs_alone_and_chanter_models_asks_for_the_extra(installed):
    assert [path.name.split("-")[0] for path in installed.glob("lib/*/site-packages/*.dist-info")] == ["chanter"]
    said = chanter("--help", binary=installed / "bin/chanter-models", status=1).stderr
    assert "torch" in said and "[models]" in said and "Traceback" not in said


@pytest.mark.all
def test_the_extra_gives_chanter_models_and_looks_nothing_up_that_is_there(tmp_path):
    # These tests' own packages stand in for a download of PyTorch.
    folder = tmp_path / "env"
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    install(folder, f"{release_wheel()}[models]")

    imported = output_of(folder / "bin/python", "-c", "import chanter_models; print(chanter_models.__file__)")
    assert Path(imported).is_relative_to(packages)
    chanter("export", VECTORS / "checkpoint", "bundle", binary=folder / "bin/chanter-models")
    assert json.loads(Path("bundle/bundle.json").read_text())["family"] == "intact"


@pytest.mark.all
def test_it_loads_its_own_libraries_whatever_ros_or_conda_put_on_the_path(installed):
    loaded = output_of("ldd", installed / "bin/chanter")
    outside = {name for name, path in re.findall(r"(\S+) => (.+) \(", loaded) if not path.startswith(str(installed))}
    assert "librealsense2" in loaded and "libudev" in loaded
    assert outside <= {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}

    for library in installed.glob("lib/chanter/*"):
        Path(library.name).write_text("another program's copy")
    options = {"binary": installed / "bin/chanter", "env": {"LD_LIBRARY_PATH": str(Path.cwd())}, "status": 1}
    assert "no RealSense is connected" in chanter("run", "expert.toml", *rig("realsense:123"), **options).stderr
    gamepad = sets({"teleop.device": "gamepad", "teleop.reset_seconds": 1})
    assert "Plug in exactly one" in chanter("teleop", "teleop.toml", *gamepad, **options).stderr


@pytest.mark.all
def test_it_runs_a_policy_and_a_camera_on_a_glibc_as_old_as_ubuntu_22_04s(installed, tmp_path):
    assert release_wheel().name.endswith("-py3-none-manylinux_2_34_x86_64.whl")
    symbols = output_of("readelf", "--version-info", installed / "bin/chanter", *installed.glob("lib/chanter/*"))
    assert max(tuple(map(int, found)) for found in re.findall(r"GLIBC_(\d+)\.(\d+)", symbols)) <= NEWEST_GLIBC

    glibc = TARGET / "wheel/tools/x86_64-conda-linux-gnu/sysroot/lib64"
    assert "version 2.34" in output_of(glibc / "ld-linux-x86-64.so.2", "--version")
    loader = ["--inhibit-cache", "--library-path", glibc, installed / "bin/chanter"]
    flags = ["--seconds", 0.5, *rig(f"bag:{record_bag(tmp_path, 6)}")]
    report = result(*loader, "run", "demo.toml", *flags, binary=glibc / "ld-linux-x86-64.so.2")
    assert report["provider"] == "cpu" and report["ticks"] > 0


@pytest.mark.all
def test_each_library_and_crate_has_its_licence(installed):
    (licences,) = installed.glob("lib/*/site-packages/chanter-*.dist-info/licenses")
    texts = {
        library.name.split(".so")[0]: "".join(path.read_text() for path in licences.glob(f"libraries/{library.name}/*"))
        for library in installed.glob("lib/chanter/*")
    }
    assert texts.keys() == {"librealsense2", "libusb-1.0", "libudev", "libstdc++", "libgcc_s"}
    assert "Apache License" in texts["librealsense2"]
    assert all("GNU LESSER GENERAL PUBLIC LICENSE" in texts[name] for name in ("libusb-1.0", "libudev"))
    for name in ("libstdc++", "libgcc_s"):
        assert "GNU GENERAL PUBLIC LICENSE" in texts[name] and "GCC RUNTIME LIBRARY EXCEPTION" in texts[name]
    crates = (licences / "crates.txt").read_text()
    assert all(f"\n{name} " in crates for name in ("zenoh", "gilrs", "realsense-rust", "ring"))
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert not [name for name in zipfile.ZipFile(release_wheel()).namelist() if "__pycache__" in name]


@pytest.mark.all
def test_python_3_10_with_ubuntu_22_04s_pip_installs_it_and_onnx_runtime(tmp_path):
    output_of(SYSTEM / "older/bin/python3.10", "-m", "venv", "env")
    output_of("env/bin/pip", "install", "pip==22.0.2")
    output_of("env/bin/pip", "install", release_wheel())
    # The environment is not activated, and there is no other Python.
    env = {"PATH": "/absent", "XDG_DATA_HOME": str(tmp_path / "data")}
    assert Path(result("setup", binary="env/bin/chanter", env=env)["library"]).is_relative_to(tmp_path)


@pytest.mark.all
def test_chanter_models_uses_nothing_that_python_3_10_lacks():
    # Installing PyTorch for it would take minutes. Without its types, aliases of them look invalid.
    check = [
        "--python-version=3.10",
        "--no-site-packages",
        "--ignore-missing-imports",
        "--disable-error-code=valid-type",
    ]
    command = [sys.executable, "-m", "mypy", *check, ROOT / "policies/models/chanter_models"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.all
def test_onnx_runtime_is_installed_from_an_environment_that_has_no_pip(installed, tmp_path):
    env = {"PATH": "/absent", "XDG_DATA_HOME": str(tmp_path / "data"), "PIP_USER": "1"}
    result("setup", binary=installed / "bin/chanter", env=env)
    assert [path.name.split("-")[0] for path in (tmp_path / "data/chanter").iterdir()] == ["onnxruntime"]


def test_a_machine_with_no_pip_is_told_what_to_install(tmp_path):
    said = chanter("setup", env={"PATH": "/absent", "XDG_DATA_HOME": str(tmp_path / "data")}, status=1).stderr
    assert "sudo apt install python3-venv" in said
    assert list((tmp_path / "data/chanter").iterdir()) == []
