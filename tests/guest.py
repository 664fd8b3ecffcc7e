"""A virtual machine with Debian's kernel, for drivers that the host may not have. A shell script is its whole life."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

from harness import BINARY, FULL_BINARY, ROOT, SYSTEM

DEBIAN = SYSTEM / "debian"
LIBRARIES = {"LD_LIBRARY_PATH": f"{DEBIAN}/usr/lib/x86_64-linux-gnu:{DEBIAN}/lib/x86_64-linux-gnu"}


def build_initramfs(root, script, programs, launch):
    def copy(source, destination):
        (root / destination).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / destination)

    for name, program in ({"chanter": BINARY} | programs).items():
        libraries = {"LD_LIBRARY_PATH": f"{SYSTEM}/realsense/lib"} if program == FULL_BINARY else LIBRARIES
        copy(program, f"bin/{name}")
        for library in re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", program], env=libraries, text=True)):
            copy(library, library[1:] if "ld-linux" in library else f"lib/{Path(library).name}")
    for module in DEBIAN.glob("lib/modules/**/*.ko"):
        copy(module, f"modules/{module.name}")
    copy(DEBIAN / "bin/busybox", "bin/busybox")
    copy(ROOT / "tests/guest.sh", "init")
    copy(ROOT / "tests" / script, "script.sh")
    (root / "guest.toml").write_text(launch)
    for folder in ("busybox", "proc", "sys", "dev"):
        (root / folder).mkdir()
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    return subprocess.check_output([DEBIAN / "bin/busybox", "cpio", "-o", "-H", "newc"], input=names.encode(), cwd=root)


def run_guest(folder, script, programs, launch, hardware=()):
    """By name: each step's exit status and everything that it printed, and the bytes of each file that was kept."""
    (folder / "initramfs").write_bytes(build_initramfs(folder / "root", script, programs, launch))
    options = {
        # Guest time follows its instructions, so a slow host cannot make a device's data late.
        "-icount": "shift=0,sleep=off",
        "-accel": "tcg",
        "-m": "1536",
        "-nic": "none",
        "-vga": "none",
        "-kernel": next(DEBIAN.glob("boot/vmlinuz-*")),
        "-initrd": folder / "initramfs",
        "-append": "console=ttyS0 quiet panic=-1",
    }
    command = [DEBIAN / "usr/bin/qemu-system-x86_64", "-nographic", "-no-reboot", *hardware]
    command += [part for option in options.items() for part in option]
    command += ["-L", DEBIAN / "usr/share/qemu", "-L", DEBIAN / "usr/share/seabios"]
    env = LIBRARIES | {"QEMU_MODULE_DIR": f"{DEBIAN}/usr/lib/x86_64-linux-gnu/qemu"}
    console = subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL, timeout=300).decode(errors="replace")
    print(console)
    steps = re.findall(r"STEP (\w+) (\d+) (\S*)", console)
    files = {name: base64.b64decode(data) for name, data in re.findall(r"FILE (\w+) (\S*)", console)}
    return files | {name: (int(status), base64.b64decode(text).decode()) for name, status, text in steps}


def report(steps, name, status=0):
    assert steps[name][0] == status, steps[name][1]
    return json.loads(next(line for line in steps[name][1].splitlines() if line.startswith("{")))
