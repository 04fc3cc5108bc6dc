"""Configuration errors, worded to name the file, the key and the fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails


class ConfigError(Exception):
    pass


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    close = get_close_matches(name.lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names) or 'none'}"


def _keys_of(model: Any, path: Sequence[int | str]) -> list[str]:
    for step in path:
        is_table = isinstance(model, type) and issubclass(model, BaseModel)
        model = model.model_fields[step].annotation if is_table else get_args(model)[-1]
    return list(model.model_fields)


def describe(error: ErrorDetails, root: type[BaseModel]) -> str:
    """Never repeats the value, which may be a key pasted into the wrong place."""
    path = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            problem = f"unknown key; {suggestion(str(path[-1]), _keys_of(root, path[:-1]))}"
        case "missing":
            problem = "this key is required; add it"
        case "list_type" if isinstance(error["input"], dict):
            problem = f"write [[{path[-1]}]], with two brackets"
        case "model_type" | "dict_type":
            problem = "must be a table, with one pair of brackets round its name"
        case "int_type" | "float_type" | "bool_type" if isinstance(error["input"], str):
            problem = f"{error['msg'].replace('Input should', 'must')}; remove the quotes"
        case _:
            problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    return f"{key}: {problem}"
