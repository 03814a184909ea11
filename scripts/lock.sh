#!/usr/bin/env bash
# Pin requirements/ again from pyproject.toml. Needs uv. Pass --upgrade to move the pins.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
lock() {
    uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
        --extra spark --extra embeddings "$@"
}
lock -o requirements/run.txt "$@"
for extra in dev benchmarks; do
    lock --extra "$extra" -c requirements/run.txt -o "requirements/$extra.txt" "$@"
done

pin() {
    printf '%s\n' "${@:2}" | uv pip compile --quiet --python-version 3.11 --no-header --no-annotate - -o "requirements/$1.txt"
}
pin airflow 'apache-airflow-core>=3' apache-airflow-providers-apache-spark
pin java py-rattler
pin spark3.5 'pyspark==3.5.*'
uv pip compile --quiet --python-version 3.11 --no-header --no-annotate --resolution lowest-direct \
    --only-binary :all: pyproject.toml >requirements/lowest.txt
