#!/usr/bin/env bash
# usage: tests/run.sh [PYTEST OPTIONS]
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$ROOT/scripts/environment.sh"
require_java
require_environment run dev
cd "$ROOT"
exec .venv/bin/python -m pytest "$@"
