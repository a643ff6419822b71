"""What a run returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast


class Result(dict[str, Any]):
    """The keys of the result file, with the main ones as attributes. `output` is all that the run printed."""

    def __init__(self, keys: Mapping[str, Any], output: str = "") -> None:
        super().__init__(keys)
        self.output = output

    @property
    def model(self) -> str:
        return str(self["config"]["model"])

    @property
    def batch_size(self) -> int:
        """The examples in one batch of one replica."""
        return int(self["config"]["batch_size"])

    @property
    def images_per_sec(self) -> float:
        """The figure of `total images/sec`, or NaN if no step was timed."""
        speed = self["images_per_sec"]
        return float("nan" if speed is None else speed)

    @property
    def peak_memory_bytes(self) -> int | None:
        """The program's resident memory, without this process's. None if Linux does not tell."""
        return cast("int | None", self["peak_memory_bytes"])

    @property
    def step_seconds(self) -> list[float]:
        return list(self["steps"]["seconds"])

    @property
    def losses(self) -> list[float]:
        """The loss of each timed step, with NaN for one that was not finite."""
        return [float("nan" if loss is None else loss) for loss in self["steps"]["loss"]]

    @property
    def top_1_accuracy(self) -> float | None:
        """Of the last evaluation, from 0 to 1. None if the run did not evaluate."""
        return cast("float | None", self.get("accuracy", {}).get("top_1"))

    @property
    def warnings(self) -> dict[str, str]:
        """The reasons to distrust the figure: each message, by its code."""
        return {warning["code"]: warning["message"] for warning in self["warnings"]}

    def __repr__(self) -> str:
        if not self:
            return "Result({})"
        return (
            f"<Result of {self.model}: {self.images_per_sec:.2f} images/sec, {self['config']['mode']}, "
            f"batch {self.batch_size}, warnings {list(self.warnings)}>"
        )
