"""``python -m tilebook`` is the ``tilebook`` command."""

import sys

from tilebook.cli import main

if __name__ == "__main__":
    sys.exit(main())
