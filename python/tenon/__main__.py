"""The `tenon` command, which is the same code as the native executable."""

import contextlib
import os
import signal
import sys

from tenon import _core


def main() -> int:
    """Runs the command line of this process and returns its exit status."""
    os.environ["TENON_PYTHON"] = sys.executable  # In which `tenon chat` goes on.
    # Python acts on signals only between its own instructions, so Ctrl-C would go unheeded.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = _core.run_command([b"tenon", *map(os.fsencode, sys.argv[1:])])
    if sys.argv[1:] == ["doctor"]:
        from tenon import _doctor

        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), os.fsencode(_doctor.report()))
    return status


if __name__ == "__main__":
    sys.exit(main())
