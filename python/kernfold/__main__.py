"""The `kernfold` command."""

import os
import signal
import sys

from kernfold import _core


def main() -> int:
    # The command is C++, which would never look at the flag that Python's handlers set.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.run_command([b"kernfold", *map(os.fsencode, sys.argv[1:])])


if __name__ == "__main__":
    sys.exit(main())
