#!/usr/bin/env bash
# usage: tests/run.sh [PYTEST OPTIONS]
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$ROOT/scripts/environment.sh"
require_environment run dev
fetch_java_if_missing
cd "$ROOT"
exec .venv/bin/python -m pytest "$@"
