import pytest

from scratch import WORKING_INSTALLER


def test_installs_one_group_from_conda_forge_alone(scratch):
    assert scratch.environment().returncode == 0
    [call] = scratch.installer_calls()
    assert "--override-channels --channel conda-forge" in call
    assert "onednn" in call
    assert "safetensors" not in call


def test_only_a_change_to_its_own_group_renews_an_environment(scratch):
    spec = scratch.checkout / "environment.yml"
    first = scratch.environment().stdout
    spec.write_text(spec.read_text().replace("# group: lint", "# group: lint\n  - cppcheck"))
    assert scratch.environment().stdout == first
    spec.write_text(spec.read_text().replace("# group: build", "# group: build\n  - zlib"))
    assert scratch.environment().stdout != first
    assert len(scratch.installer_calls()) == 2


def test_broken_tool_gives_way_to_the_next(scratch):
    scratch.set_tool("micromamba", "exit 1")
    scratch.set_tool("conda", WORKING_INSTALLER)
    assert scratch.environment().returncode == 0
    assert [call.split()[0] for call in scratch.installer_calls()] == ["conda"]


def test_failure_shows_the_cause_and_the_remedy(scratch):
    scratch.set_tool("micromamba", "echo no route to host; exit 1")
    failed = scratch.launch()
    assert (failed.returncode, failed.stdout) == (1, "")
    for expected in ("no route to host", "python3 is broken", "Check the network"):
        assert expected in failed.stderr


def test_old_python3_gives_way_to_a_newer_python(scratch):
    scratch.variables["CNNBENCH_INSTALLER"] = "rattler"
    scratch.set_tool(
        "python3.11", '[[ $1 != *.py ]] || { echo rattler >>"$CALLS"; ln -s "$TOOLCHAIN" "$3"; }'
    )
    assert scratch.environment().returncode == 0
    assert scratch.installer_calls() == ["rattler"]


def test_recovers_from_a_killed_installation(scratch):
    scratch.set_tool(
        "micromamba", 'while [[ $1 != --prefix ]]; do shift; done; mkdir -p "$2/bin"; kill -9 $PPID'
    )
    assert scratch.launch().returncode == 1
    scratch.set_tool("micromamba", WORKING_INSTALLER)
    assert scratch.launch().stdout == "hello\n"


@pytest.mark.parametrize(
    ("variables", "start"),
    [
        ({}, "home/.cache/cnnbench/"),
        ({"XDG_CACHE_HOME": "xdg"}, "xdg/cnnbench/"),
        ({"XDG_CACHE_HOME": "xdg", "CNNBENCH_CACHE": "chosen"}, "chosen/"),
        ({"HOME": "a home"}, "cnnbench-"),
        ({"HOME": "/dev/null"}, "cnnbench-"),
    ],
)
def test_cache_folder(scratch, variables, start):
    scratch.variables |= variables
    assert scratch.environment().stdout.startswith(f"{scratch.root.resolve()}/{start}")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CNNBENCH_CACHE", "with space"),
        ("CNNBENCH_CACHE", "/dev/null/cache"),
        ("CNNBENCH_INSTALLER", "apt"),
        ("CMAKE_BUILD_PARALLEL_LEVEL", "many"),
    ],
)
def test_bad_setting_is_named(scratch, name, value):
    scratch.variables[name] = value
    failed = scratch.launch()
    assert failed.returncode == 1
    assert name in failed.stderr


def test_unknown_group_is_refused(scratch):
    failed = scratch.environment("biuld")
    assert failed.returncode == 1
    assert "no group 'biuld'" in failed.stderr


@pytest.mark.parametrize(("gibibytes", "jobs"), [([500], 64), ([500, 3], 3), ([0], 1)])
def test_memory_limits_the_compile_jobs(scratch, gibibytes, jobs):
    scratch.set_tool("nproc", "echo 64")
    limits = " ".join(str(each << 30) for each in gibibytes)
    script = f'source "$0"; memory_limits() {{ echo {limits}; }}; parallel_jobs'
    assert scratch.run("bash", "-c", script, scratch.checkout / "scripts/lib/jobs.sh").stdout == f"{jobs}\n"
