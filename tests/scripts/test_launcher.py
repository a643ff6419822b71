import os
from pathlib import Path


def test_builds_once_and_leaves_the_checkout_and_standard_output_alone(scratch):
    files = set(scratch.checkout.rglob("*"))
    first, second = scratch.launch(), scratch.launch()
    assert (first.returncode, first.stdout) == (0, "hello\n")
    assert "building" in first.stderr
    assert (second.returncode, second.stdout, second.stderr) == (0, "hello\n", "")
    assert set(scratch.checkout.rglob("*")) == files


def test_program_inherits_from_the_caller(scratch):
    scratch.variables |= {"build": "mine", "cache": "mine", "checkout": "mine"}
    assert scratch.launch("cat", stdin="unread by the set-up").stdout == "unread by the set-up"
    assert scratch.launch("pwd").stdout == f"{scratch.root.resolve()}\n"
    assert scratch.launch("printf", "[%s]", "two words", "", "*").stdout == "[two words][][*]"
    assert scratch.launch("sh", "-c", "exit 3").returncode == 3

    variables = dict(line.split("=", 1) for line in scratch.launch("env").stdout.splitlines())
    set_by_any_shell = {"_", "PWD", "SHLVL"}
    assert {name: variables[name] for name in variables.keys() - set_by_any_shell} == scratch.variables

    # mpirun and batch systems send their signals to the process that they started.
    process = scratch.start(scratch.launcher, "sh", "-c", "echo $$")
    assert int(process.communicate()[0]) == process.pid


def test_works_through_a_link_and_despite_another_toolchain(scratch):
    (scratch.root / "link").symlink_to(scratch.launcher)
    scratch.variables |= {
        "CXX": "false",
        "CXXFLAGS": "-no-such-option",
        "LDFLAGS": "-lmissing",
        "CMAKE_TOOLCHAIN_FILE": "missing.cmake",
        "CONDA_PREFIX": "/missing",
    }
    assert scratch.run("./link").stdout == "hello\n"


def test_notices_changed_added_and_removed_sources(scratch):
    assert scratch.launch().stdout == "hello\n"
    scratch.set_greeting("howdy")
    assert scratch.launch().stdout == "howdy\n"
    extra = scratch.checkout / "src/extra.cpp"
    extra.write_text('#include <stdio.h>\nint printed = puts("extra");\n')
    assert scratch.launch().stdout == "extra\nhowdy\n"
    extra.unlink()
    assert scratch.launch().stdout == "howdy\n"


def test_notices_a_source_replaced_by_an_older_file(scratch):
    scratch.launch()
    scratch.set_greeting("older")
    os.utime(scratch.checkout / "src/greeting.h", (1e9, 1e9))
    assert scratch.launch().stdout == "older\n"


def test_launchers_started_together_share_one_set_up(scratch):
    processes = [scratch.start(scratch.launcher) for _ in range(6)]
    outputs = [process.communicate() for process in processes]
    assert [stdout for stdout, _ in outputs] == ["hello\n"] * 6
    assert sum("building" in stderr for _, stderr in outputs) == 1
    assert len(scratch.installer_calls()) == 1


def test_rebuild_leaves_a_running_program_its_file(scratch):
    program = Path(scratch.run(scratch.checkout / "scripts/build").stdout.strip())
    with program.open("rb") as running:
        before = running.read()
        scratch.set_greeting("howdy")
        assert scratch.launch().stdout == "howdy\n"
        running.seek(0)
        assert running.read() == before


def test_failed_build_shows_the_error_and_runs_no_stale_program(scratch):
    scratch.launch()
    (scratch.checkout / "src/greeting.h").write_text("#error half an edit\n")
    for _ in range(2):
        failed = scratch.launch()
        assert (failed.returncode, failed.stdout) == (1, "")
        assert "half an edit" in failed.stderr
    scratch.set_greeting("mended")
    assert scratch.launch().stdout == "mended\n"


def test_cmake_flags_get_a_build_of_their_own(scratch):
    (scratch.checkout / "src/greeting.h").write_text('#ifndef GREETING\n#define GREETING "plain"\n#endif\n')
    assert scratch.launch().stdout == "plain\n"
    scratch.variables["CNNBENCH_CMAKE_FLAGS"] = "-DCMAKE_CXX_FLAGS=-DGREETING=__FUNCTION__"
    assert scratch.launch().stdout == "main\n"
    del scratch.variables["CNNBENCH_CMAKE_FLAGS"]
    again = scratch.launch()
    assert (again.stdout, again.stderr) == ("plain\n", "")
