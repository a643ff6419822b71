"""Runs cnnbench from Python, on a built-in model, a model's file or a torch.nn.Module.

>>> result = cnnbench.run(module, batch_size=16, num_batches=10)
>>> result.images_per_sec
"""

from cnnbench._export import ExportError, export
from cnnbench._program import RunError
from cnnbench._result import Result
from cnnbench._run import run

__all__ = ["ExportError", "Result", "RunError", "export", "run"]
