"""Parses the command line, runs a command, and converts its errors to exit codes."""

import argparse
import gc
import logging
import os
import shutil
import signal
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import entry_points
from io import TextIOWrapper
from threading import current_thread, main_thread
from types import ModuleType

from foxing import __version__
from foxing.core import InputError, WorkError, suggest_name
from foxing.runtime import freeze_survivors

_BUILT_IN_MODULES = {
    "generate": "generate",
    "degrade": "degrade",
    "preview": "preview",
    "list": "listing",
    "init": "init",
    "fit": "fit",
    "verify": "verify",
    "export": "export",
    "publish": "publish",
}
_COMMAND_GROUPS = {
    "generate datasets": ("generate", "degrade", "preview", "init", "list", "fit", "demo"),
    "evaluate systems": ("evaluate", "score", "report", "check", "break"),
    "inspect and distribute datasets": ("view", "verify", "export", "publish", "competition"),
    "run studies": ("realism", "game", "retrain", "descriptors", "cluster", "feedback"),
}
"""The sections of `foxing --help`, in order. Any other command is listed last."""
_RESUMABLE_COMMANDS = ("generate", "evaluate", "competition")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # called as the process's entry point, so global settings may change
        arguments = sys.argv[1:]
        gc.callbacks.append(freeze_survivors)
    parser = build_parser(commands := load_commands())
    if arguments and not arguments[0].startswith("-") and arguments[0] not in commands:
        parser.error(f"there is no command {arguments[0]!r}; {suggest_name(arguments[0], commands)}")
    options = parser.parse_args(arguments or ["--help"])
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if current_thread() is main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up, as on Ctrl-C
    note_handler = _NoteHandler()
    logging.getLogger("foxing").addHandler(note_handler)
    try:
        return int(commands[options.command].run_command(options))
    except BrokenPipeError:  # as in `foxing list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, WorkError, OSError, MemoryError) as error:
        print(f"error: {_describe_error(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        is_resumable = options.command == "publish" or (
            options.command in _RESUMABLE_COMMANDS and getattr(options, "out", None)
        )
        print(f"interrupted{'; the same command resumes' if is_resumable else ''}", file=sys.stderr)
        return 130
    finally:
        logging.getLogger("foxing").removeHandler(note_handler)


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"out of memory. {error}".strip() if isinstance(error, MemoryError) else str(error)


def load_commands() -> dict[str, ModuleType]:
    """Return the module of each command by its name, in the order of `foxing --help`."""
    commands = {name: import_module(f"foxing.cli.{module}") for name, module in _BUILT_IN_MODULES.items()}
    commands |= {entry.name: entry.load() for entry in entry_points(group="foxing.commands")}
    return {name: commands[name] for names in _group_commands(commands).values() for name in names}


def build_parser(commands: dict[str, ModuleType]) -> argparse.ArgumentParser:
    """Return the parser of `foxing`, with a subparser for each of `commands`."""
    parser = argparse.ArgumentParser(
        prog="foxing",
        description="Age documents while their ground truth stays exact, and score systems on them.\n\n"
        + _format_command_groups(commands),
        epilog="Start with `foxing demo`. `foxing COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"foxing {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", help="a command from above")
    for name, module in commands.items():
        subparser = subparsers.add_parser(name, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _group_commands(commands: dict[str, ModuleType]) -> dict[str, list[str]]:
    """Return the names of `commands` under the title of each non-empty group."""
    groups = {title: [name for name in names if name in commands] for title, names in _COMMAND_GROUPS.items()}
    grouped_names = {name for names in groups.values() for name in names}
    groups["other commands"] = [name for name in commands if name not in grouped_names]
    return {title: names for title, names in groups.items() if names}


def _format_command_groups(commands: dict[str, ModuleType]) -> str:
    """argparse cannot group subcommands, so their list is formatted here."""
    indent = max(map(len, commands)) + 4
    width = max(shutil.get_terminal_size().columns - 2, indent + 20)

    def format_command(name: str) -> str:
        summary = " ".join((commands[name].__doc__ or "").split())
        return textwrap.fill(f"  {name}".ljust(indent) + summary, width, subsequent_indent=" " * indent)

    groups = _group_commands(commands)
    return "\n\n".join("\n".join([f"{title}:", *map(format_command, names)]) for title, names in groups.items())


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is not cached, since a progress bar replaces it
        print(f"note: {record.getMessage()}", file=sys.stderr)
