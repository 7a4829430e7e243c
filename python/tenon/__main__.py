"""The `tenon` command, which is the same code as the native executable."""

import os
import signal
import sys

from tenon import _core


def main() -> int:
    """Runs the command line of this process and returns its exit status."""
    # Python acts on signals only between its own instructions, so Ctrl-C would go unheeded.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.run_command([b"tenon", *map(os.fsencode, sys.argv[1:])])


if __name__ == "__main__":
    sys.exit(main())
