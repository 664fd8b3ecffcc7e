"""`chanter-models`, as Chanter's own wheel installs it. It says so if the extra `[models]` is absent."""

import re
import sys
from importlib import metadata


def is_installed(package: str) -> bool:
    return any(metadata.distributions(name=package))


def missing_packages() -> list[str]:
    extra = [line for line in metadata.requires("chanter") or [] if re.search(r"; *extra == .models.$", line)]
    packages = [re.split(r"[^\w.-]", line)[0] for line in extra]
    return [package for package in packages if not is_installed(package)]


if __name__ == "__main__":
    if not is_installed("chanter"):
        sys.exit(f"error: Chanter was not installed for {sys.executable}. Install it in a virtual environment")
    if missing := missing_packages():
        sys.exit(
            f"error: chanter-models needs {', '.join(missing)}. Install Chanter with its extra: "
            "`pip install 'WHEEL.whl[models]'`, or `pip install '.[models]'` in its source"
        )
    from chanter_models.cli import main

    sys.exit(main())
