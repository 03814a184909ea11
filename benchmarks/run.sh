#!/usr/bin/env bash
# usage: benchmarks/run.sh NAME [ARGUMENTS]
# Each rewrites its own figures in docs/, where its command stands above them.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$ROOT/scripts/environment.sh"
[[ -f $ROOT/benchmarks/${1:-}.py ]] || fail "Name a benchmark. The pages under docs/ give each command."
require_environment run benchmarks
fetch_java_if_missing
[[ " $* " != *" network "* ]] || fetch_s3_tools
export PATH="$ROOT/.venv/bin:$PATH" PYTHONPATH="$ROOT/tests"
exec python "$ROOT/benchmarks/$1.py" "${@:2}"
