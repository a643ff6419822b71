"""The revision of sources that git cannot be asked about."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def cmake():
    return (
        subprocess.check_output([CHECKOUT / "scripts/environment", "build"], text=True).strip() + "/bin/cmake"
    )


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True).strip()


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    (folder / "src/report").mkdir(parents=True)
    shutil.copy(CHECKOUT / ".gitattributes", folder)
    (folder / "src/report/archived_commit.txt").write_text("$Format:" + "%H$\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    return folder


@pytest.fixture
def revision(cmake, tmp_path):
    def without_git(sources, *definitions):
        output = tmp_path / "revision.cpp"
        script = CHECKOUT / "src/report/revision.cmake"
        command = [cmake, f"-DSOURCES={sources}", f"-DOUTPUT={output}", *definitions, "-P", script]
        subprocess.run(command, check=True, env={"PATH": str(tmp_path)})
        return re.search(r'commit = "(.*)", .modified = ([a-z:]+)', output.read_text()).groups()

    return without_git


def test_an_archive_knows_its_commit_and_a_plain_copy_does_not(checkout, revision, tmp_path):
    git(checkout, "archive", "-o", tmp_path / "sources.tar", "HEAD")
    shutil.unpack_archive(tmp_path / "sources.tar", tmp_path / "unpacked", filter="data")
    assert revision(tmp_path / "unpacked") == (git(checkout, "rev-parse", "HEAD"), "std::nullopt")
    shutil.rmtree(checkout / ".git")
    assert revision(checkout) == ("", "std::nullopt")


def test_a_checkout_is_read_without_git(checkout, revision, tmp_path):
    first = git(checkout, "rev-parse", "HEAD")
    assert revision(checkout) == (first, "std::nullopt")
    git(checkout, "worktree", "add", "-qb", "other", tmp_path / "tree")
    git(tmp_path / "tree", "commit", "--allow-empty", "-qm", "Second")
    second = git(checkout, "rev-parse", "other")
    assert revision(tmp_path / "tree")[0] == second
    git(checkout, "pack-refs", "--all")
    assert (revision(checkout)[0], revision(tmp_path / "tree")[0]) == (first, second)
    git(checkout, "checkout", "-q", "--detach", "other")
    assert revision(checkout)[0] == second


def test_a_packager_may_give_it(checkout, revision):
    assert revision(checkout, "-DREVISION=" + "a" * 40) == ("a" * 40, "false")
    assert revision(checkout, "-DREVISION=" + "a" * 40 + "-modified") == ("a" * 40, "true")
    with pytest.raises(subprocess.CalledProcessError):
        revision(checkout, "-DREVISION=main")
