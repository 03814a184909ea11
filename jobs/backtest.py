"""`urnlda backtest`, for spark-submit and schedulers."""

import sys

from urnlda.cli import main

if __name__ == "__main__":
    sys.exit(main(["backtest", *sys.argv[1:]]))
