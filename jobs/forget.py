"""`urnlda forget`, for spark-submit and schedulers."""

import sys

from urnlda.cli import main

if __name__ == "__main__":
    sys.exit(main(["forget", *sys.argv[1:]]))
