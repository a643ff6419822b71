"""Reads the manual's pages: their fenced blocks, commands, links and anchors."""

import re
import subprocess
import textwrap
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SHELL_LANGUAGES = {"sh", "bash", "console"}


@dataclass
class Command:
    text: str
    shown: list[str] = field(default_factory=list)  # the output that the page gives for it


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    def commands(self):
        if self.language not in SHELL_LANGUAGES:
            return []
        prompt = "$ " if self.language == "console" else ""
        found = []
        for line in self.text.splitlines():
            if found and not is_whole(found[-1].text):
                found[-1].text += "\n" + line
            elif not line.startswith(prompt):
                assert found, f"output without a command: {line}"
                found[-1].shown.append(line)
            elif line.strip() and not line.startswith("#"):
                found.append(Command(line.removeprefix(prompt)))
        assert all(is_whole(command.text) for command in found), f"bash cannot parse:\n{self.text}"
        return found


@cache
def is_whole(command):
    parsed = subprocess.run(["bash", "-n", "-c", command], capture_output=True, check=False)
    return parsed.returncode == 0 and not parsed.stderr and not command.endswith("\\")


def blocks(page):
    return [Block(language, textwrap.dedent(text)) for language, text in FENCE.findall(page.read_text())]


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    """As GitHub makes them."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = sum(bool(re.fullmatch(rf"{name}(-\d+)?", earlier)) for earlier in found)
        found.append(f"{name}-{repeats}" if repeats else name)
    return found
