"""A stock Debian 12 with one ordinary user, in which docs/deployment.md is followed. It needs root."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from common import ROOT

USER = "lab"
STOCK = ROOT / "target/stock-debian"
# Where tests/install-system unpacks debootstrap.
TOOLS = ROOT / "target/system/debian"
# What is mounted or left running in the system ends with the command that did it.
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
# Nobody is there to answer, and what is only recommended must not be relied on.
APT_SETTINGS = (
    'APT::Get::Assume-Yes "true";\nAPT::Install-Recommends "false";\nDPkg::Options { "--force-unsafe-io"; };\n'
)


def documented_commands(heading: str) -> list[str]:
    """The indented lines under a heading of the deployment page, up to the next heading of any level."""
    sections = re.split(r"^#+ ", (ROOT / "docs/deployment.md").read_text(), flags=re.MULTILINE)
    (section,) = [text for text in sections if text.startswith(f"{heading}\n")]
    return commands_in(section)


def commands_in(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.startswith("    ")]


def stock_system() -> Path:
    """It is made once, and then only copied."""
    if not STOCK.exists():
        partial = STOCK.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        packages = ["--variant=minbase", "--include=ca-certificates,sudo,systemd,udev"]
        command = [*ISOLATED, str(TOOLS / "usr/sbin/debootstrap"), *packages, "bookworm", str(partial)]
        env = os.environ | {"DEBOOTSTRAP_DIR": str(TOOLS / "usr/share/debootstrap")}
        subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
        partial.rename(STOCK)
    return STOCK


class CleanSystem:
    def __init__(self, root: Path) -> None:
        if os.geteuid() != 0:
            raise PermissionError("debootstrap needs root. Run this with sudo")
        self.root = root
        self.home = root / "home" / USER
        subprocess.run(["cp", "--archive", stock_system(), root], check=True)
        (root / "etc/apt/apt.conf.d/90unattended").write_text(APT_SETTINGS)
        (root / "etc/sudoers.d" / USER).write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
        # It reaches the package indexes as this machine does, which may be through a proxy with its own certificate.
        shutil.copy("/etc/resolv.conf", root / "etc")
        shutil.copy("/etc/hosts", root / "etc")
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/ssl/certs")
        self.run([f"useradd --create-home --shell /bin/bash {USER}"], user="root")

    def run(self, commands: list[str], user: str = USER) -> str:
        """Runs them in one login shell, up to the first that fails. Returns all that they print."""
        kept = ",".join(name for name in os.environ if name.startswith("PIP_") or name.lower().endswith("_proxy"))
        login = ["/sbin/runuser", "--login", user, f"--whitelist-environment={kept}"]
        script = "\n".join(["set -e", *commands])
        command = [*ISOLATED, f"--root={self.root}", "--mount-proc", *login, "--command", script]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{script}\nended with {done.returncode}:\n{done.stdout[-3000:]}")
        return done.stdout
