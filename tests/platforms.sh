#!/usr/bin/env bash
# usage: tests/platforms.sh PLATFORM [PYTEST OPTIONS]
# The tests that need an environment of their own, and take too long for every change.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$ROOT/scripts/environment.sh"
require_environment run dev
cd "$ROOT"
pip=(.venv/bin/python -m pip --quiet --disable-pip-version-check)

use_spark_3_5() {
    [[ -d .venv-spark3.5 ]] ||
        "${pip[@]}" install --no-deps --use-pep517 --target .venv-spark3.5 -r requirements/spark3.5.txt
    export PYTHONPATH=$ROOT/.venv-spark3.5
    .venv/bin/python -c 'import pyspark, sys; sys.exit(not pyspark.__version__.startswith("3.5."))' ||
        fail ".venv-spark3.5 does not hold Spark 3.5. Delete it, and run this again."
}

case ${1:-} in
connect)
    fetch_s3_tools
    exec tests/run.sh tests/platforms/test_connect.py -n0 "${@:2}"
    ;;
s3)
    fetch_s3_tools
    exec tests/run.sh tests/platforms/test_s3.py -n0 "${@:2}"
    ;;
hosts) # As root, with iproute2. The whole network is private, and ends with the tests.
    fetch_s3_tools
    fetch_java_if_missing
    exec unshare --net tests/run.sh tests/platforms/test_hosts.py -n0 "${@:2}"
    ;;
cluster)
    scripts/pack.sh
    exec tests/run.sh tests/platforms/test_cluster.py "${@:2}"
    ;;
yarn)
    fetch_jars yarn
    scripts/pack.sh
    exec tests/run.sh tests/platforms/test_yarn.py -n0 "${@:2}"
    ;;
lakehouse) # The jars of Delta and Iceberg are each built for one version of Spark.
    fetch_jars lakehouse
    use_spark_3_5
    exec tests/run.sh tests/platforms/test_lakehouse.py -n0 "${@:2}"
    ;;
airflow)
    .venv/bin/python -m venv --without-pip .venv-airflow
    "${pip[@]}" --python .venv-airflow install --no-deps -r requirements/airflow.txt
    exec tests/run.sh tests/platforms/test_airflow.py "${@:2}"
    ;;
spark3.5)
    use_spark_3_5
    exec tests/run.sh tests/spark "${@:2}"
    ;;
lowest) # The oldest libraries that pyproject.toml allows, on Python 3.11.
    [[ -d .venv-lowest ]] || "${pip[@]}" install --no-deps --target .venv-lowest -r requirements/lowest.txt
    PYTHONPATH=$ROOT/.venv-lowest exec tests/run.sh --ignore tests/spark "${@:2}"
    ;;
bounds)
    NUMBA_BOUNDSCHECK=1 exec tests/run.sh --ignore tests/spark "${@:2}"
    ;;
*) fail "Name a platform: connect, s3, hosts, cluster, yarn, lakehouse, airflow, spark3.5, lowest or bounds." ;;
esac
