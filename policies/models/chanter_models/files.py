"""Reading the small files that come with a checkpoint.

What a file must hold is checked as it is read. So no later exception is caught and blamed on the user's files.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from .errors import BadInput

NUMBER = (float, int)
KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", dict: "a table", list: "a list"}

Value = TypeVar("Value")


class Required(dict[str, Value]):
    """A user's tensors or columns by name. Asking for one that is missing is their error."""

    def __init__(self, entries: Mapping[str, Value], lacks: str, advice: str) -> None:
        super().__init__(entries)
        self.lacks, self.advice = lacks, advice

    def __missing__(self, name: str) -> NoReturn:
        raise BadInput(f"{self.lacks} {name}. {self.advice}")


def read_json(path: Path, advice: str, shape: Any = dict) -> Any:
    try:
        contents = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: {error}. {advice}") from error
    require_shape(contents, shape, path, advice)
    return contents


def require_shape(value: object, shape: Any, path: Path, advice: str) -> None:
    if problem := misfit(value, shape, ""):
        raise BadInput(f"{path}: {problem}. {advice}")


def misfit(value: Any, shape: Any, place: str) -> str | None:
    """A shape is a type, `None`, a tuple of alternatives, a list with the shape of its items, or a table of shapes.
    In a table, a key that ends in "?" is optional, and "*" stands for every key."""
    if isinstance(shape, tuple):
        problems = [misfit(value, alternative, place) for alternative in shape]
        return problems[0] if all(problems) else None
    kind = shape if isinstance(shape, type) else type(shape)
    is_of_kind: bool = isinstance(value, kind)
    if not is_of_kind:
        return f"{place or 'its content'} should be {KINDS.get(kind, 'null')}, and is {json.dumps(value):.60}"
    parts: list[tuple[object, object, str]] = []
    if isinstance(shape, list):
        parts = [(item, shape[0], f"{place}[{index}]") for index, item in enumerate(value)]
    for key, inner in shape.items() if isinstance(shape, dict) else ():
        for name in value if key == "*" else [key.removesuffix("?")]:
            field = f"{place}.{name}".removeprefix(".")
            if name in value:
                parts.append((value[name], inner, field))
            elif not key.endswith("?"):
                return f"it lacks {field}"
    return next(filter(None, (misfit(*part) for part in parts)), None)
