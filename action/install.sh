#!/usr/bin/env bash
# Installs the locked dependencies into the action's own environment, which a self-hosted runner keeps.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
if ! python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
  echo "migraphx-triage needs python3, 3.10 or later, with venv. On Ubuntu: apt-get install python3-venv" >&2
  exit 3
fi
key=$({ python3 -c 'import sys; print(sys.executable, sys.version)'; cat "$root/requirements.lock"; } | sha256sum | cut -c 1-16)
home=${RUNNER_TOOL_CACHE:-$RUNNER_TEMP}/migraphx-triage/$key
# That job may run a contributor's code, so its environment ends with it.
[[ ${TRIAGE_COMMAND:-} != build ]] || home=$RUNNER_TEMP/migraphx-triage/$key

mkdir -p "$(dirname "$home")"
exec 9>"$home.lock"
flock 9
if [[ ! -e $home/complete ]]; then
  python3 -m venv --clear "$home"
  "$home/bin/python" -m pip install --quiet --disable-pip-version-check --require-hashes --no-deps -r "$root/requirements.lock"
  touch "$home/complete"
fi
echo "python=$home/bin/python" >>"$GITHUB_OUTPUT"
