"""Whatever the pages point to must exist: pages, headings, files, flags and variables."""

import re
import subprocess
from functools import cache

import pytest

from pages import CHECKOUT, PAGES, anchors, blocks, links, prose
from plan import FOREIGN_FLAGS
from workspace import PROGRAM

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_below(*names):
    paths = [path for name in names for path in [CHECKOUT / name, *(CHECKOUT / name).rglob("*")]]
    return "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())


@cache
def sources():
    return text_below(
        "CMakeLists.txt", "cmake", "src", "scripts", "bench", "tools", "examples", "tests/cli", "tests/onnx"
    )


@cache
def known_flags():
    table = subprocess.run([PROGRAM, "--helpxml"], capture_output=True, text=True, check=True).stdout
    own = set(re.findall(r"<name>(\w+)</name>", table))
    of_scripts = set(re.findall(r"--(\w+)", text_below("scripts", "bench", "tools")))
    return own | {"no" + name for name in own} | of_scripts | FOREIGN_FLAGS


def is_broken(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


@each_page
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if "://" not in link and is_broken(link, page.parent, page)] == []


@each_page
def test_the_files_that_it_names_exist(page):
    paths = re.findall(r"`((?:\.ci|bench|cmake|examples|scripts|src|tests|tools)/[\w./-]*)[` ]", prose(page))
    assert [path for path in paths if "NAME" not in path and not (CHECKOUT / path).exists()] == []


@each_page
def test_the_flags_and_variables_that_it_names_exist(page):
    # Only names with an underscore: other tools' options have hyphens.
    flags = set(re.findall(r"(?<![\w-])--([a-z0-9]+(?:_[a-z0-9]+)+)(?![\w*])", page.read_text()))
    assert flags - known_flags() == set()
    variables = set(re.findall(r"CNNBENCH_[A-Z_]+\b", page.read_text()))
    assert {name for name in variables if name not in sources()} == set()


def test_a_missing_page_or_heading_is_a_broken_link():
    assert not is_broken("README.md#manual", CHECKOUT)
    assert is_broken("README.md#manuel", CHECKOUT)
    assert is_broken("docs/manual.md", CHECKOUT)


def test_the_readme_lists_every_page():
    listed = {CHECKOUT / link for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


def test_the_pages_that_messages_and_comments_name_exist():
    named = set(re.findall(r"\bdocs/[\w/]+\.md(?:#[\w-]+)?", sources()))
    assert named
    assert [link for link in named if is_broken(link, CHECKOUT)] == []


def test_every_guide_shows_output():
    guides = [page for page in PAGES if page.parent.name == "guides"]
    assert guides
    for guide in guides:
        shown = {line for block in blocks(guide) for command in block.commands() for line in command.shown}
        assert shown - {"", "..."}, guide.name


def test_every_warning_is_explained():
    codes = set(re.findall(r'\.code = "(\w+)"', text_below("src")))
    assert codes
    assert {code for code in codes if f"| `{code}` |" not in prose(CHECKOUT / "docs/results.md")} == set()
