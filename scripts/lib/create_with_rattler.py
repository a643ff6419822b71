"""create_with_rattler.py CACHE PREFIX SPEC... creates a conda-forge environment without any conda tool.

It runs on whatever Python the machine has, so it keeps to old syntax.
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def create(cache: Path, prefix: str, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env()),
    )
    await rattler.install(records, prefix, cache_dir=cache, execute_link_scripts=True, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
    # rattler's native threads may still call into Python while it shuts down, which crashes it.
    os._exit(0)
