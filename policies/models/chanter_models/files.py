"""Reading the small files that come with a checkpoint."""

import json
from pathlib import Path
from typing import Any

from .errors import BadInput


def read_json(path: Path, advice: str) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: {error}. {advice}") from error
