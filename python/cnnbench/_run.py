"""Turns a call into a command line, and its result file into a Result."""

from __future__ import annotations

import json
import numbers
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Union

from cnnbench._export import export, is_module, parse_shape, unwrapped
from cnnbench._program import find_program, run_program
from cnnbench._result import Result

if TYPE_CHECKING:
    import torch

Item = Union[str, float, "os.PathLike[str]"]
Value = Union[Item, Sequence[Item], None]


def item_text(name: str, item: object) -> str:
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, (str, bytes, os.PathLike)):
        return os.fsdecode(item)
    if isinstance(item, numbers.Real):  # NumPy's numbers too
        return str(item)
    raise TypeError(
        f"{name} has a value of the type {type(item).__name__}. Give text, a number, a path or a list."
    )


def flag(name: str, value: object) -> str:
    if not isinstance(value, (list, tuple, range)):
        return f"--{name}={item_text(name, value)}"
    items = [item_text(name, item) for item in value]
    if any("," in item for item in items):
        raise ValueError(f"{name} is {value!r}, but commas separate a list's items, so no item can hold one.")
    return f"--{name}={','.join(items)}"


def version_of(file: Path) -> tuple[int, int] | None:
    """Changes whenever the program writes the file."""
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.is_file() else None


def rename_model(result: Result, name: str, file: Path) -> None:
    """The program names a model by its path. A temporary one would make each run a case of its own."""
    result["config"]["model"] = name
    file = file.resolve()
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    draft.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
    draft.replace(file)


def run(
    model: str | os.PathLike[str] | torch.nn.Module,
    *,
    input_shape: str | Sequence[int] | None = None,
    quiet: bool = False,
    **flags: Value,
) -> Result:
    """Runs the benchmark in a child process, and returns its result.

    `model` is a built-in model's name, the path of a model's file, or a module, which goes through `export`.
    `input_shape` is (height, width) or (height, width, channels). `quiet` shows none of the output.
    Every other keyword is a flag of the program, and None leaves that flag at its default.

    Raises RunError if the program fails. A run that writes no result, such as a dry run, gives an empty one.
    """
    if not (isinstance(model, (str, os.PathLike)) or is_module(model)):
        raise TypeError(
            f"The model must be a name, a path or a torch.nn.Module, not a {type(model).__name__}."
        )
    program = find_program()
    class_name = None
    words = [flag(name, value) for name, value in flags.items() if value is not None]
    with tempfile.TemporaryDirectory(prefix="cnnbench-") as folder:
        if isinstance(model, (str, os.PathLike)):
            words.insert(0, flag("model", model))
            if input_shape is not None:
                words.append(flag("input_shape", "x".join(map(str, parse_shape(input_shape)))))
        else:
            class_name = type(unwrapped(model)).__name__
            words.insert(0, flag("model", export(model, Path(folder, f"{class_name}.onnx"), input_shape)))
        if flags.get("json"):
            result_file = Path(item_text("json", flags["json"])).expanduser()
        else:
            result_file = Path(folder, "result.json")
            words.append(flag("json", result_file))
        earlier = version_of(result_file)
        output = run_program([program, *words], quiet)
        if version_of(result_file) == earlier:
            return Result({}, output)
        result = Result(json.loads(result_file.read_bytes()), output)
        if class_name:
            rename_model(result, class_name, result_file)
        return result
