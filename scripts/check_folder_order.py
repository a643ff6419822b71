"""check_folder_order.py FILE... fails if a file in src/ or include/ includes one that it may not use.

A folder of src/ may use itself, include/ and the folders before it in CNNBENCH_FOLDERS in CMakeLists.txt. The
inside of a module is for that module alone, and include/ may use only itself. Run it from the checkout.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# They lie in a module's folder, but count as the core's: they need none of its code or libraries.
CORE_HEADERS = {"src/engines/cuda/pass_names.h"}

GAP = r"(?:[ \t]|/\*.*?\*/|\\\n)*"
# Highway includes the file that the macro names.
INCLUDE = re.compile(
    rf"^{GAP}#{GAP}(?:include_next|include|import|define{GAP}HWY_TARGET_INCLUDE)\b{GAP}"
    r'(?:"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>|(?P<macro>\w+))',
    re.MULTILINE,
)


@dataclass(frozen=True)
class Tree:
    root: Path
    order: list[str]
    modules: list[Path]

    def folder_of(self, path: Path) -> str | None:
        """A folder of src/, "include", or None outside both."""
        if path.is_relative_to(self.root / "include"):
            return "include"
        src = self.root / "src"
        return path.relative_to(src).parts[0] if src in path.parents else None

    def module_of(self, path: Path) -> Path | None:
        if path.relative_to(self.root).as_posix() in CORE_HEADERS:
            return None
        return next((module for module in self.modules if path.is_relative_to(module)), None)

    def find(self, header: str, beside: Path | None) -> Path | None:
        """Searches as the compiler does. None for a library's header."""
        for folder in (beside, self.root / "src", self.root / "include"):
            if folder is not None and (folder / header).is_file():
                found = (folder / header).resolve()
                return found if found.is_relative_to(self.root) else None
        return None


def read_tree(root: Path) -> Tree:
    match = re.search(r"set\(CNNBENCH_FOLDERS\s([^)]*)\)", (root / "CMakeLists.txt").read_text())
    if match is None:
        sys.exit("CMakeLists.txt does not set CNNBENCH_FOLDERS, which gives the order of the folders.")
    lists = root.glob("src/*/*/**/CMakeLists.txt")
    modules = [file.parent for file in lists if "cnnbench_module(" in file.read_text()]
    return Tree(root, ["include", *match[1].split()], modules)


def objection(tree: Tree, file: Path, own: str, header: Path) -> str | None:
    used = tree.folder_of(header)
    if used is None or used not in tree.order:
        return "it lies in none of CNNBENCH_FOLDERS. Move it into one."
    if own == "include" and used != own:
        return "it is not installed. Declare what is needed in include/."
    if tree.order.index(used) > tree.order.index(own):
        return f"{used}/ comes after it. Move what both need into {own}/ or an earlier folder."
    module = tree.module_of(header)
    if module is not None and module != tree.module_of(file):
        return f"it belongs to the module {module.name}. Move what both need out of the module's folder."
    return None


def violations(tree: Tree, file: Path, seen: set[Path]) -> Iterator[str]:
    """Follows the includes too, so that a file of any ending is checked."""
    own = tree.folder_of(file)
    if own is None or file in seen:
        return
    seen.add(file)
    name = file.relative_to(tree.root)
    if own not in tree.order:
        yield f"{name}: src/{own} has no place in the order. Add it to CNNBENCH_FOLDERS in CMakeLists.txt."
        return
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    for match in INCLUDE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        if match["macro"]:
            yield f"{name}:{line}: the macro {match['macro']} hides what is included. Name the header."
            continue
        spelling = match["quoted"] or match["angled"]
        header = tree.find(spelling, file.parent if match["quoted"] else None)
        if header is None:
            continue
        if reason := objection(tree, file, own, header):
            yield f"{name}:{line}: {own}/ may not include {spelling}, since {reason}"
        yield from violations(tree, header, seen)


def main() -> None:
    tree = read_tree(Path.cwd())
    seen: set[Path] = set()
    found = [message for name in sys.argv[1:] for message in violations(tree, Path(name).resolve(), seen)]
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
