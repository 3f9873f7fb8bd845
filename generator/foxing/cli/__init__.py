"""The `foxing` command.

Results go to standard output, as JSON with `--json`. Progress and notes go to standard error. The exit code is 0 on
success, 1 if a check or the work failed, 2 for invalid usage or input, and 130 on Ctrl-C.

A command is a module with a docstring, `add_arguments(parser)` and `run_command(options)`. It imports the library
inside `run_command`, so that `--help` is fast. Other packages add commands through the `foxing.commands` entry points.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
