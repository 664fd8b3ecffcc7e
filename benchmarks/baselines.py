"""Every comparison with PyTorch, each side in the same run. Arguments go to cofactvla.py, such as --depth 4."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for script, arguments in [("planners.py", []), ("cofactvla.py", sys.argv[1:])]:
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
