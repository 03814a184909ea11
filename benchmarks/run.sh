#!/usr/bin/env bash
# usage: benchmarks/run.sh speed | embeddings | quality DATA | jobs DATA
# Each rewrites its own figures in docs/results.md.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$ROOT/scripts/environment.sh"
[[ -f $ROOT/benchmarks/${1:-}.py ]] || fail "Name a benchmark: speed, embeddings, quality or jobs."
require_java
require_environment run benchmarks
PATH="$ROOT/.venv/bin:$PATH" exec python "$ROOT/benchmarks/$1.py" "${@:2}"
