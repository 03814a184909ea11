"""`urnlda train`, for spark-submit and schedulers."""

import sys

from urnlda.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
