"""Times the way from the wheel to the demo's report, in a clean system. Usage, as root: install.py WHEEL

It needs `tests/install-system target/system` for debootstrap. Each run has an empty home, so pip has no cache.
"""

import os
import shutil
import sys
import tempfile
import time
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
            began = time.monotonic()
            system.run(documented_commands("2. Install Chanter"))
            seconds = time.monotonic() - began
            (report,) = system.home.glob("station/runs/*/report/report.html")
            print(f"{seconds:.1f} s to {report.name}, at a load average of {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
