#!/usr/bin/env bash
# usage: ./spark-submit.sh [SPARK OPTIONS --] JOB [JOB OPTIONS]
# Makes .venv on first use, and runs on local Spark unless the Spark options say otherwise.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
. "$ROOT/scripts/environment.sh"

spark_options=()
if [[ ${1:-} == -* && $1 != -h && $1 != --help ]]; then
    while [[ $# -gt 0 && $1 != -- ]]; do
        if [[ $1 == --remote ]]; then
            export SPARK_REMOTE=${2:-}
            shift
        else
            spark_options+=("$1")
        fi
        shift || true
    done
    [[ $# -gt 0 ]] || fail "Spark's options end with --, as in: $0 --master 'local[4]' -- demo"
    shift
fi

require_environment run
if [[ ${1:-} == demo && -z ${SPARK_REMOTE:-} && ! " $* " =~ \ (--engine[\ =]local|-h|--help)\  ]]; then
    fetch_java_if_missing
else
    use_fetched_java
fi
export PATH="$ROOT/.venv/bin:$PATH" URNLDA_JVM_CACHE="${URNLDA_JVM_CACHE-$ROOT/.venv/jvm}"

# pyspark has to be of the same version as the JVM's Spark.
if [[ -f ${SPARK_HOME:-}/python/lib/pyspark.zip && -z ${SPARK_REMOTE:-} ]]; then
    for archive in "$SPARK_HOME"/python/lib/*.zip; do
        export PYTHONPATH=$archive${PYTHONPATH:+:$PYTHONPATH}
    done
fi

if [[ " ${spark_options[*]:-} " =~ deploy-?[mM]ode[\ =]cluster\  ]]; then
    [[ -f $ROOT/jobs/${1:-}.py ]] || fail "There is no job '${1:-}'. See $0 --help."
    defaults=(--conf spark.driver.maxResultSize=0) # The caller's options come later, and win.
    if [[ -z ${SPARK_CONF_DIR:-} && ! -f ${SPARK_HOME:-}/conf/spark-defaults.conf && ! ${spark_options[*]} =~ --properties-file ]]; then
        defaults=(--properties-file "$ROOT/conf/spark-defaults.conf")
    fi
    exec "${SPARK_HOME:-$ROOT/.venv}/bin/spark-submit" "${defaults[@]}" "${spark_options[@]}" "$ROOT/jobs/$1.py" "${@:2}"
fi

# Here Python starts spark-submit, not the reverse, which would merge stderr into stdout.
if [[ ${#spark_options[@]} -gt 0 ]]; then
    PYSPARK_SUBMIT_ARGS=$(python -c 'import shlex, sys; print(shlex.join(sys.argv[1:]))' "${spark_options[@]}" pyspark-shell)
    export PYSPARK_SUBMIT_ARGS
fi
exec "$ROOT/.venv/bin/python" -P -m urnlda "$@"
