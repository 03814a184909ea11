# Sourced by the entry scripts, with ROOT set to the checkout. Builds .venv, and finds Java.

fail() {
    echo "urnlda: $*" >&2
    exit 2
}

has_java() {
    local version
    version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p' | head -n 1) || true
    [ "${version:-0}" -ge 17 ]
}

# Use the Java in .venv, if one was fetched and the machine still has none of its own.
use_fetched_java() {
    if [ -x "$ROOT/.venv/java/lib/jvm/bin/java" ] && ! has_java; then
        export JAVA_HOME="$ROOT/.venv/java/lib/jvm"
    fi
}

# Only the demo, the tests and the benchmarks call this. A real job never downloads.
fetch_java_if_missing() {
    use_fetched_java
    has_java && return
    echo "Spark needs Java 17, and there is none. Fetching conda-forge's openjdk into .venv/java, about 230 MB." >&2
    require_environment java
    "$ROOT/.venv/bin/python" "$ROOT/scripts/fetch_conda.py" "$ROOT/.venv/java" "openjdk 17.*" ||
        fail "Could not fetch Java. Install one, as with: sudo apt-get install openjdk-17-jre-headless"
    use_fetched_java
}

# Put one profile of requirements/jars.xml in .venv-jars. Only platform tests and benchmarks call this.
fetch_jars() {
    local home=$ROOT/.venv-jars/$1 hadoop wanted
    hadoop=$(basename "$ROOT"/.venv/lib/*/site-packages/pyspark/jars/hadoop-client-api-*.jar .jar)
    wanted="$hadoop $(cksum <"$ROOT/requirements/jars.xml")"
    [ "$(cat "$home.done" 2>/dev/null)" = "$wanted" ] && return
    command -v mvn >/dev/null || fail "These tests need Maven. Install it, as with: sudo apt-get install maven"
    fetch_java_if_missing
    rm -rf "$home"
    mvn --batch-mode --quiet --file "$ROOT/requirements/jars.xml" --activate-profiles "$1" \
        -Dhadoop.version="${hadoop##*-}" -DoutputDirectory="$home" -DincludeScope=runtime \
        -DexcludeGroupIds=org.scala-lang,org.antlr dependency:copy-dependencies >&2
    echo "$wanted" >"$home.done"
}

# For the tests and benchmarks on S3: MinIO, and Hadoop's connector.
fetch_s3_tools() {
    local home=$ROOT/.venv-s3/minio
    if [ ! -d "$home" ]; then
        require_environment java
        "$ROOT/.venv/bin/python" "$ROOT/scripts/fetch_conda.py" "$home" minio-server
    fi
    fetch_jars s3
}

find_python() {
    local python
    for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    fail "Python 3.11 or later is needed. Install one, or name it in PYTHON."
}

# Install the named lock files into .venv, unless it already holds them as they are now.
require_environment() {
    local name wanted python
    for name in "$@"; do
        wanted="$ROOT $(cat "$ROOT/requirements/$name.txt" "$ROOT/pyproject.toml" | cksum)"
        [ "$(cat "$ROOT/.venv/.$name" 2>/dev/null)" = "$wanted" ] && continue
        echo "Installing requirements/$name.txt into .venv. This happens once, and takes a few minutes." >&2
        if [ ! -x "$ROOT/.venv/bin/pip" ]; then
            python=$(find_python)
            "$python" -m venv "$ROOT/.venv" >&2 ||
                fail "Could not make .venv. On Debian and Ubuntu: sudo apt-get install python3-venv"
        fi
        local pip=("$ROOT/.venv/bin/python" -m pip install --disable-pip-version-check --no-deps)
        if ! "${pip[@]}" --use-pep517 -r "$ROOT/requirements/$name.txt" -e "$ROOT" >"$ROOT/.venv/pip.log" 2>&1; then
            tail -n 20 "$ROOT/.venv/pip.log" >&2
            fail "pip failed. Its whole log is in $ROOT/.venv/pip.log."
        fi
        echo "$wanted" >"$ROOT/.venv/.$name"
    done
}
