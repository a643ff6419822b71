"""check_includes.py COMPILE_COMMANDS JOBS [--all | FILE_OR_FOLDER...], for scripts/check_includes."""

import json
import random
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from list_units import sources_of

# Of the default sample. A file takes about two seconds.
MOST_CHANGED = 20
SAMPLE = 30

Command = tuple[str, list[str]]  # a folder, and the compiler's words without the input and the output


def commands_by_source(compile_commands: Path) -> dict[Path, Command]:
    commands = {}
    for unit in json.loads(compile_commands.read_text(encoding="utf-8")):
        words = shlex.split(unit["command"])
        for source in sources_of(Path(unit["file"])):
            if source.is_relative_to(Path.cwd()) and source.exists():
                commands[source] = (unit["directory"], words[: words.index("-o")])
    return commands


def git(*words: str) -> str:
    """Empty outside a checkout, or without git."""
    try:
        return subprocess.run(["git", *words], capture_output=True, text=True).stdout
    except OSError:
        return ""


def sample(sources: list[Path]) -> list[Path]:
    """Those changed since the commit before this one, and others that differ from commit to commit."""
    names = git("diff", "--name-only", "HEAD~") + git("ls-files", "--others", "--exclude-standard")
    touched = {Path(name).resolve().with_suffix(".cpp") for name in names.splitlines()}
    shuffled = random.Random(git("rev-parse", "HEAD")).sample(sources, len(sources))
    changed = [source for source in shuffled if source in touched][:MOST_CHANGED]
    return (changed + [source for source in shuffled if source not in changed])[:SAMPLE]


def choose(sources: list[Path], arguments: list[str]) -> list[Path]:
    if arguments == ["--all"]:
        return sources
    chosen: set[Path] = set()
    for name in arguments:
        below = {source for source in sources if source.is_relative_to(Path(name).resolve())}
        if not below:
            sys.exit(f"cnnbench: this build compiles no source in '{name}'. Give a .cpp file or a folder.")
        chosen |= below
    return sorted(chosen) or sample(sources)


def compiles(source: Path, command: Command) -> bool:
    folder, words = command
    done = subprocess.run([*words, "-fsyntax-only", source], cwd=folder, capture_output=True, text=True)
    sys.stderr.write(done.stderr)
    return done.returncode == 0


def main() -> None:
    commands = commands_by_source(Path(sys.argv[1]))
    sources = choose(sorted(commands), sys.argv[3:])
    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        results = list(pool.map(lambda source: compiles(source, commands[source]), sources))
    failed = [
        str(one.relative_to(Path.cwd())) for one, good in zip(sources, results, strict=True) if not good
    ]
    if failed:
        sys.exit(
            f"cnnbench: these files do not compile alone: {' '.join(failed)}. Include what each uses, and "
            "declare in a header what it takes from another file."
        )
    print(f"cnnbench: {len(sources)} of {len(commands)} sources were checked, and each compiles alone.")


if __name__ == "__main__":
    main()
