"""usage: fetch_conda.py FOLDER PACKAGE. Installs from conda-forge, and needs no conda."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def fetch(folder: Path, package: str) -> None:
    packages = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(packages, folder, show_progress=False)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    try:
        asyncio.run(fetch(target, sys.argv[2]))
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)  # Half of one must not be taken for the whole.
        raise
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down under them.
