"""Subcommand dispatch and exit statuses, for `sonoplane` and `sonoplane-train`."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType

from sonoplane.core.errors import InputError

EXIT_SUCCESS = 0
EXIT_BATCH_ERRORS = 1
EXIT_INVALID_INPUT = 2
EXIT_NOT_FOUND = 3
EXIT_INTERRUPTED = 130


def dispatch_command(
    parser: argparse.ArgumentParser, commands: Mapping[str, ModuleType], argv: Sequence[str] | None
) -> int:
    """Run the command that `argv` names. Invalid input gives one line on standard error and exit status 2.

    Args:
        parser: The program's parser, to which a subparser is added for each command.
        commands: Modules by command name. Each has a docstring, which is its help, `add_arguments(parser)` and
            `run_command(arguments) -> int`.
        argv: The arguments, or None for those of the process.

    Returns:
        The exit status.
    """
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in commands.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run_command=command.run_command)
    arguments = parser.parse_args(argv)
    try:
        return arguments.run_command(arguments)
    except (InputError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except MemoryError:
        print(f"{parser.prog}: ran out of memory", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
