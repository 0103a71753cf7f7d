# Sourced by a check that needs a new environment. $env and its folder $scratch end with the check.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
env=$scratch/env
"${PYTHON:-python3}" -m venv "$env"

# Python compiles the few files that it imports in less time than pip takes for all of them.
unset PYTHONDONTWRITEBYTECODE
install() { "$env/bin/pip" install --quiet --no-compile "$@"; }
