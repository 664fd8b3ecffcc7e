"""docs/deployment.md, followed by an ordinary user in a stock Debian with no Rust and no compiler."""

import json
import re
import shutil

import pytest
from clean_system import CleanSystem, commands_in, documented_commands
from harness import release_wheel
from test_realsense import record_bag

pytestmark = pytest.mark.all

IN_STATION = [". ~/chanter-env/bin/activate", "cd ~/station"]


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """After the page's first two steps."""
    system = CleanSystem(tmp_path_factory.mktemp("clean") / "root")
    shutil.copy(release_wheel(), system.home)
    system.run(documented_commands("1. Prepare the machine"))
    system.printed = system.run(documented_commands("2. Install Chanter"))
    return system


def test_the_wheel_gives_the_demos_report(system):
    assert re.search(r"reach +standard +intact +25/25", system.printed), system.printed
    assert list(system.home.glob("station/runs/*/report/report.html"))


def test_the_system_has_no_compiler_no_librealsense_and_a_python_that_pip_may_not_touch(system):
    assert system.run(["command -v cargo rustc cc gcc clang pip || true"]) == ""
    assert not list(system.root.glob("usr/lib/*/librealsense*"))
    assert list(system.root.glob("usr/lib/python3*/EXTERNALLY-MANAGED"))


def test_doctor_passes_a_bag_camera(system):
    record_bag(system.home, 6).rename(system.home / "station/side.bag")
    camera = 'cameras.side={source = "bag:side.bag", mount = "overhead", depth = false}'
    shown = system.run([*IN_STATION, f"chanter doctor expert.toml --set network.listen=off --set '{camera}'"])
    assert "424242, a recording, 320x240" in shown and "FAIL" not in shown


def test_recorded_episodes_are_exported_with_the_systems_ffmpeg(system):
    record = (
        "chanter teleop teleop.toml --episodes 1 --out taught --set teleop.device=scripted --set network.listen=off"
    )
    system.run([*IN_STATION, record, "chanter episodes export taught dataset"])
    features = json.loads((system.home / "station/dataset/meta/info.json").read_text())["features"]
    assert features["observation.images.wrist"]["info"]["video.codec"] == "av1"


def group_that_udev_gives(system, vendor, product):
    """For a USB device that exists only as its files in sysfs."""
    device = system.root / "sys/devices/usb1/1-1"
    if not device.exists():
        device.mkdir(parents=True)
        (system.root / "sys/bus/usb").mkdir(parents=True)
        (device / "subsystem").symlink_to("../../../bus/usb")
    (device / "uevent").write_text("MAJOR=189\nMINOR=1\nDEVNAME=bus/usb/001/002\nDEVTYPE=usb_device\n")
    (device / "idVendor").write_text(f"{vendor}\n")
    (device / "idProduct").write_text(f"{product}\n")
    shown = system.run(["SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test /sys/devices/usb1/1-1"], user="root")
    return re.findall(r"chanter\S* GROUP (\d+)", shown)


def test_the_deployed_files_let_the_user_open_a_realsense(system):
    (deploy,) = documented_commands("3. Set up the devices and allow real time")
    # No adapter is plugged in to find the port from.
    printed = system.run([*IN_STATION, f"{deploy} --usb-port 1-2"])
    *install, reload = commands_in(printed)
    # Neither udev nor systemd is running there.
    assert "udevadm control --reload" in reload
    system.run([*IN_STATION, *install])

    assert {"dialout", "plugdev", "video"} <= set(system.run(["id --name --groups"]).split())
    (group,) = group_that_udev_gives(system, "8086", "0b07")
    assert group in system.run(["id --groups"]).split()
    # Intel's Bluetooth and other devices are left alone.
    assert group_that_udev_gives(system, "8086", "0189") == []
