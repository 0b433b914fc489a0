import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from steepest import progress
from steepest.cli import terminal

STEEPEST = [sys.executable, "-m", "steepest"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


def imported_by(arguments):
    script = "import sys; from steepest.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    found = subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True, check=True)
    return set(found.stdout.decode().splitlines()[-1].split())


def test_help_and_a_warm_fit_import_nothing_that_they_do_not_need(run, houses):
    assert not imported_by("fit --help") & {"numpy", "polars", "msgspec"}
    run("fit houses.csv --label sold")
    found = imported_by("fit houses.csv --label sold --out m.json")
    assert "numpy" in found and not found & {"sklearn", "pandas", "pyarrow", "scipy", "matplotlib", "numba"}


def test_names_and_cells_never_act_as_escape_codes(run, houses):
    frame = houses.rename({"size": "[bold]$size"})
    frame.with_columns(pl.col("town") + "\x1b[2J\x07", pl.col("sold") + "\x9b31m").write_parquet("odd.parquet")
    ran = [run("fit odd.parquet --label sold --no-improve --out m.json"), run("show m.json")]
    ran += [run("fit \x1b[2J.csv", status=2)]
    assert not any(set("\x1b\x07\x9b") & set(each.out + each.err) for each in ran)
    assert "[bold]$size" in ran[0].out and "town=north\\x1b[2J\\x07" in ran[1].out


def test_a_falling_loss_is_drawn_falling():
    import click

    lines = [click.unstyle(line) for line in terminal.curve([8.0, 4.0, 2.0, 1.0])]
    starts = [len(row) - len(row.lstrip()) for row in (line.split("|")[1] for line in lines[:-2])]
    assert starts == sorted(starts) and starts[0] == 0 and starts[-1] > 30
    assert lines[0].split()[0] == "8" and lines[-3].split()[0] == "1" and lines[-1].endswith("epoch 3")


def test_long_runs_show_progress_and_compiling_is_said_once(run, houses, monkeypatch, capsys):
    command = "fit houses.csv --label price --solver sgd --no-improve --json"
    monkeypatch.setattr(progress, "LOG_PACE", (0, 0))
    ran = run(command)
    assert "300 rows" in ran.err and "rows/s" in ran.err and "epoch 2 of" in ran.err and "s left" in ran.err
    assert ran.json["status"] == "converged"
    with progress.displayed():
        progress.compiling()
        progress.compiling()
    assert capsys.readouterr().err.count("Compiling") == 1


def test_standard_input_and_a_terminal_that_knows_only_ascii(run, houses):
    table = houses.rename({"size": "größe"}).write_csv().encode()
    command = [*STEEPEST, "fit", "-", "--label", "price", "--no-improve"]
    found = subprocess.run(command, input=table, capture_output=True, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert found.returncode == 0 and b"beats the baseline" in found.stdout


@posix_only
def test_a_closed_pipe_ends_quietly(run, houses):
    run("fit houses.csv --label price --no-improve --test-size 0 --out m.json")
    with subprocess.Popen([*STEEPEST, "predict", "m.json", "houses.csv"], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


@posix_only
def test_ctrl_c_stops_a_fit_and_keeps_the_old_model(run, houses):
    Path("m.json").write_text("old")
    script = "from steepest import cli, progress; progress.LOG_PACE = 0, 0.01; raise SystemExit(cli.main())"
    arguments = "fit houses.csv --label price --learning-rate 1e-12 --epochs 100000000 --out m.json"
    with subprocess.Popen([sys.executable, "-c", script, *arguments.split()], stderr=-1, text=True) as process:
        next(line for line in process.stderr if "epoch" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130 and "Interrupted" in rest and "Traceback" not in rest
    assert Path("m.json").read_text() == "old"


def test_the_demo_works_in_a_new_folder(run):
    Path("steepest-demo").mkdir()
    Path("steepest-demo/iris.csv").write_text("mine")
    assert "steepest-demo-2" in run("demo").out
    assert Path("steepest-demo/iris.csv").read_text() == "mine"
    assert run("test steepest-demo-2/iris.json steepest-demo-2/iris.csv --json").json["test"]["accuracy"] > 0.9
    assert len(list(Path("steepest-demo-2").glob("*.html"))) == 4
