"""The architecture page quotes the two functions of a step."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_quoted_functions_are_those_of_the_source() -> None:
    page = (ROOT / "docs/developers/architecture.md").read_text()
    quotes = re.findall(r"^`(src/\S+)`:\n\n```cpp\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(quotes) == page.count("```cpp") == 2
    for file, code in quotes:
        assert code in (ROOT / file).read_text(), f"copy the function from {file} to the page again"
