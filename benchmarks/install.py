"""Times the way from the wheel to the demo's report, in a clean system. Usage, as root: install.py WHEEL

It needs `tests/install-system target/system` for debootstrap. Each run has an empty home, so pip has no cache.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from clean_system import CleanSystem, documented_commands

RUNS = 3


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        system = CleanSystem(Path(folder, "root"))
        system.run(documented_commands("1. Prepare the machine"))
        for _ in range(RUNS):
            system.run(["find . -mindepth 1 -delete"])
            shutil.copy(sys.argv[1], system.home)
            before = os.times()
            system.run(documented_commands("2. Install Chanter"))
            after = os.times()
            if not list(system.home.glob("station/runs/*/report/report.html")):
                sys.exit("no report was written")
            seconds = after.elapsed - before.elapsed
            cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
            load = os.getloadavg()[0]
            print(f"{seconds:.1f} s, with {cpu_seconds:.1f} s of CPU, at a load average of {load:.1f}", flush=True)


if __name__ == "__main__":
    main()
