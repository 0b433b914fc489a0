"""Every example in the manual runs as it stands: each page in order, in an empty folder."""

import os
import re
import shlex
import types
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest

from steepest.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def run_page(page):
    """Returns how many blocks of Python and commands it ran."""
    text, module, count = page.read_text("utf-8"), types.ModuleType("page"), 0
    for block in BLOCK.finditer(text):
        code = re.sub(f"(?m)^{block[1]}", "", block[3])
        if block[2] == "python":
            # Blank lines in front make a traceback point at the page's own line.
            exec(compile("\n" * text.count("\n", 0, block.start(3)) + code, page, "exec"), vars(module))
            count += 1
        elif block[2] == "sh":
            count += run_commands(code.replace("\\\n", " ").splitlines())
    return count


def run_commands(lines):
    """Only `steepest` runs. A `cd` is followed unless it enters what a command that was not run had made."""
    count, skipped = 0, False
    for command in (part for line in lines for part in re.split(r" && ", line)):
        program, *arguments = shlex.split(command, comments=True) or [""]
        if program == "steepest":
            run_steepest(arguments)
            count += 1
        elif program == "cd" and (not skipped or Path(arguments[0]).is_dir()):
            os.chdir(arguments[0])
        elif program:
            skipped = True
    return count


def run_steepest(arguments):
    with ExitStack() as stack:
        if arguments[-2:-1] == [">"]:
            stack.enter_context(redirect_stdout(stack.enter_context(open(arguments[-1], "w", encoding="utf-8"))))
            arguments = arguments[:-2]
        assert main(arguments) == 0, f"steepest {shlex.join(arguments)} failed"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::steepest.errors.TrainingWarning")
def test_examples_run(page):
    assert run_page(page) >= page.read_text("utf-8").count("```python")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_commands_and_python_share_a_folder(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "```sh\ngit clone somewhere && cd elsewhere\n```\n"
        "```python\nimport os\nos.mkdir('inner')\n```\n"
        "```sh\ncd inner\nsteepest \\\n  --version > version.txt  # a comment\n```\n"
        "```python\nassert os.listdir() == ['version.txt']\n```\n"
    )
    assert run_page(page) == 3
    assert (tmp_path / "inner" / "version.txt").read_text().startswith("steepest ")


@pytest.mark.parametrize("block", ["python\nassert 1 == 2", "sh\nsteepest show none.json", "sh\ncd nowhere"])
def test_a_broken_example_fails(tmp_path, block):
    (page := tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises((AssertionError, FileNotFoundError)):
        run_page(page)
