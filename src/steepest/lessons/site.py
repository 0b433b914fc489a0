"""Writing the lessons to a folder, without harm to anything else that is in it."""

import hashlib
import os
from pathlib import Path

from steepest import files, progress
from steepest.errors import InputError
from steepest.lessons import material, pages
from steepest.lessons.catalogue import chapters
from steepest.options.commands import SampleOptions
from steepest.options.declaration import spelt

_DIGITS = 32


def _sealed(content: bytes, name: str) -> bytes:
    """With a last line by which a later run knows that the file is still as it was written."""
    seal = f"Written by steepest learn: {hashlib.sha256(content).hexdigest()[:_DIGITS]}"
    return content + (f"\n// {seal}\n" if name.endswith(".js") else f"\n<!-- {seal} -->\n").encode()


def _check(folder: Path, names: list[str]) -> None:
    advice = f"Choose another folder with {spelt('out', ...)}."
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder. {advice}")
    for path in (folder / name for name in names if os.path.lexists(folder / name)):
        content = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
        if content != _sealed(content[: -len(_sealed(b"", path.name))], path.name):
            raise InputError(f"{path} was not written by `steepest learn`, or has been changed since. {advice}")


def write(out: files.PathLike, options: SampleOptions) -> None:
    """Every page or none. Only files of an earlier run that nobody has changed are replaced."""
    folder, names = Path(out), [*(chapter.file for chapter in chapters()), pages.LIBRARY]
    _check(folder, names)
    rows, texts = material.chosen(options), {pages.LIBRARY: pages.library()}
    for chapter in sorted(chapters(), key=lambda own: own.timed):
        with progress.as_one(f"Making {chapter.file}"):
            texts[chapter.file] = pages.render(chapter, rows)
    _check(folder, names)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with files.together():
        for name, text in texts.items():
            with files.replacing(folder / name) as stream:
                stream.write(_sealed(text.encode(errors="replace"), name))
