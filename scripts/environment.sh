# Sourced by the entry scripts, with ROOT set to the checkout. Checks Java, then builds .venv.

fail() {
    echo "urnlda: $*" >&2
    exit 2
}

require_java() {
    local java="${JAVA_HOME:+$JAVA_HOME/bin/}java" version
    version=$("$java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p' | head -n 1) || true
    [ "${version:-0}" -ge 17 ] && return
    local cure="sudo apt-get install openjdk-17-jre-headless"
    command -v dnf >/dev/null && cure="sudo dnf install java-17-openjdk-headless"
    command -v brew >/dev/null && cure="brew install --cask temurin@17"
    fail "Spark needs Java 17 or later, and '$java' is missing or older. Install it with: $cure"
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
