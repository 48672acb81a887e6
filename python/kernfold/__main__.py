"""The `kernfold` command."""

import os
import signal
import sys

from kernfold import _core
from kernfold._replace import DROP_IN_FOLDER


def main() -> int:
    # The command is C++, which would never look at the flag that Python's handlers set.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    argv = [b"kernfold", *map(os.fsencode, sys.argv[1:])]
    return _core.run_command(argv, os.fsencode(DROP_IN_FOLDER))


if __name__ == "__main__":
    sys.exit(main())
