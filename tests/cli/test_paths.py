from tests.harness import run


def test_a_tilde_that_no_shell_expanded_means_the_home(nvml, tmp_path):
    (home := tmp_path / "home").mkdir()
    place = {"cwd": tmp_path, "env": {"HOME": str(home)}, "check": True}

    run("run", "--dir=~/history", "--summary=~/summary.json", "--", "true", **place)
    run("dump", home / "history", "--output=~/lines.json", **place)
    run("import", home / "lines.json", "--dir=~/copy", **place)

    assert {path.name for path in home.iterdir()} == {
        "history",
        "summary.json",
        "lines.json",
        "copy",
    }
    assert f"{home}/copy" in run("doctor", "--dir=~/copy", "--json", **place).stdout
