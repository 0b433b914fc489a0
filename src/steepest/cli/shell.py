"""The commands as one program, and how each kind of ending becomes a message and an exit status."""

import _thread
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import click

from steepest import progress
from steepest.cli import commands, terminal
from steepest.errors import InputError, TrainingWarning
from steepest.options.declaration import as_flags

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
COMMANDS = [commands.fit, commands.predict, commands.test, commands.update, commands.show]
COMMANDS += [commands.cluster, commands.reduce, commands.learn, commands.demo]


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # Click would end with status 1, which here means that training diverged.
        token = as_flags.set(True)
        try:
            with progress.displayed():
                status = super().invoke(ctx)
            sys.stdout.flush()
            return status
        except BrokenPipeError:
            _discard_output()
            return CLOSED_PIPE
        finally:
            as_flags.reset(token)


@click.group(
    cls=_InOrder,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": terminal.MOST_WIDTH},
)
@click.version_option(package_name="steepest", message="steepest %(version)s")
def steepest() -> None:
    """From a table to a tested linear model, in five steps: get, clean, train, test, improve.

    \b
    steepest fit houses.csv --label price --out houses.json
    steepest predict houses.json new_houses.csv
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interruptible() if arguments is None else nullcontext(), warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = _show_warning
            status: int | None = steepest.main(
                arguments, "steepest", standalone_mode=False, windows_expand_args=False, obj=arguments is None
            )
            return status or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        _fail(f"{error.format_message().rstrip('.')}.".replace("?.", "?") + hint)
    except InputError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory for this. Try fewer columns, or a lower --degree.")
    except OSError as error:
        _discard_output()
        _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror or error}.")
    except (click.Abort, KeyboardInterrupt):
        terminal.say("Interrupted. No output file was left half written.")
        return INTERRUPTED
    return BAD_INPUT


@contextmanager
def _interruptible() -> Iterator[None]:
    """For a command that has the process to itself."""
    # Stopped by a job scheduler, a run tidies up as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again
    try:
        yield
    finally:
        # Nothing is left to tidy, so a later signal may end the process without a traceback.
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is signal.default_int_handler:
                signal.signal(number, signal.SIG_DFL)


def _interrupt_again(lost: Any) -> None:
    """Python prints and then drops a Ctrl-C that lands in a finaliser. Raise it again once that has returned."""
    if not issubclass(lost.exc_type, KeyboardInterrupt):
        sys.__unraisablehook__(lost)
        return
    timer = threading.Timer(0.1, _thread.interrupt_main, [signal.SIGTERM])
    timer.daemon = True
    timer.start()


def _fail(message: str) -> None:
    terminal.say(message, "Error", "red")


def _show_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
    terminal.say(str(message), "Warning", "red" if issubclass(category, TrainingWarning) else "yellow")


def _discard_output() -> None:
    """Or Python, as it exits, would try again to flush what cannot be written."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())
