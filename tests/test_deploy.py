import subprocess
from pathlib import Path

import pytest
from harness import SYSTEM, chanter, result


def deploy(*options, status=0):
    return chanter("deploy", *options, "--user", "root", status=status)


def test_the_files_name_the_adapter_by_its_port_and_never_start_the_arm_by_themselves():
    assert "pass --usb-port" in deploy("piper.toml", status=2).stderr
    assert 'set bus = "piper"' in deploy("piper.toml", "--usb-port", "1-3.2").stdout
    rule, unit = (Path("deploy", name).read_text() for name in ("90-chanter-piper.rules", "chanter-piper.service"))
    assert 'KERNELS=="1-3.2"' in rule and 'NAME="piper"' in rule and "bitrate 1000000" in rule
    assert "[Install]" not in unit and "Restart=no" in unit and '"arm.bus=piper"' in unit
    assert "root - rtprio 80" in Path("deploy/chanter-root.conf").read_text()
    assert "nothing is overwritten" in deploy("piper.toml", "--usb-port", "1-3.2", status=2).stderr


def test_a_serial_adapter_gets_a_link():
    options = ["--set", "arm.bus=slcan:/dev/ttyACM0", "--usb-port", "2-1", "--adapter-name", "left", "--user", "lab"]
    assert result("deploy", "piper.toml", *options)["bus"] == "slcan:/dev/left"


@pytest.mark.all
def test_systemd_reads_the_unit_with_an_awkward_path_intact():
    folder = Path('50% of "$HOME" ü')
    chanter("init", folder)
    deploy(folder / "piper.toml", "--usb-port", "1-1")
    debian = SYSTEM / "debian"
    folders = ["usr/lib/x86_64-linux-gnu/systemd", "usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"]
    libraries = ":".join(str(debian / part) for part in folders)
    env = {
        "LD_LIBRARY_PATH": libraries,
        "SYSTEMD_UNIT_PATH": str(debian / "lib/systemd/system"),
        "SYSTEMD_LOG_LEVEL": "debug",
    }
    command = [
        debian / "usr/bin/systemd-analyze",
        "verify",
        "--man=no",
        "--recursive-errors=no",
        "deploy/chanter-piper.service",
    ]
    shown = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    # As systemd shows it: quoted for a shell, and with the $$ that becomes one $ when the unit starts.
    assert '50% of \\"\\$\\$HOME\\" ü/piper.toml" --yes' in shown


def test_completions_complete():
    Path("chanter.bash").write_text(chanter("completions", "bash").stdout)
    typed = "COMP_WORDS=(chanter arm pa); COMP_CWORD=2"
    script = f"source chanter.bash; {typed}; _chanter chanter pa arm; echo ${{COMPREPLY[@]}}"
    assert subprocess.check_output(["bash", "-c", script], text=True) == "park\n"
