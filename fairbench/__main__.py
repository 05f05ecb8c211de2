"""`python -m fairbench`, the same as the `fairbench` command."""

import sys

from fairbench.cli import main

if __name__ == "__main__":
    sys.exit(main())
