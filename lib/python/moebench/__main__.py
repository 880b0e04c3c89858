"""The moebench command, whose --backend also takes adapters."""

import signal
import sys

from moebench._core import run_command

if __name__ == "__main__":
    # Python's own handling of these would never run, or hide them from the watchdog.
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    sys.exit(run_command(sys.argv[1:]))
