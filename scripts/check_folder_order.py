"""check_folder_order.py FILE... fails if a file in src/ includes from a folder that comes after its own.

Run it from the checkout. The order is CNNBENCH_FOLDERS in CMakeLists.txt.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_order(checkout: Path) -> list[str]:
    match = re.search(r"set\(CNNBENCH_FOLDERS\s([^)]*)\)", (checkout / "CMakeLists.txt").read_text())
    if match is None:
        sys.exit("CMakeLists.txt does not set CNNBENCH_FOLDERS, which gives the order of the folders.")
    return match[1].split()


def folder_of(path: Path, src: Path) -> str | None:
    path = path.resolve()
    return path.relative_to(src).parts[0] if path.is_relative_to(src) else None


def violations(file: Path, src: Path, order: list[str]) -> Iterator[str]:
    own = folder_of(file, src)
    if own is None:
        return
    if own not in order:
        yield f"{file}: src/{own} has no place in the order. Add it to CNNBENCH_FOLDERS in CMakeLists.txt."
        return
    later = order[order.index(own) + 1 :]
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            header = match[1]
            used = folder_of((file.parent if header.startswith(".") else src) / header, src)
            if used in later:
                yield (
                    f"{file}:{number}: {own}/ may not include {header}, since {used}/ comes after it. "
                    f"Move what both need into {own}/ or an earlier folder."
                )


def main() -> None:
    order = folder_order(Path.cwd())
    src = Path("src").resolve()
    found = [message for name in sys.argv[1:] for message in violations(Path(name), src, order)]
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
