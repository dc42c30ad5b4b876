#!/usr/bin/env bash
# Turns the action's inputs, which arrive only as environment variables, into one command line.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
# The bot runs from the action's checkout. -I keeps the workspace and the runner's Python settings off its path.
bot=("$TRIAGE_PYTHON" -I -c 'import sys; sys.path.insert(0, sys.argv.pop(1)); from bot.cli.main import main; sys.exit(main())' "$root")
words=("$TRIAGE_COMMAND")

refuse() {
  echo "migraphx-triage: $1" >&2
  exit 2
}
add_sources() {
  while read -r source; do
    [[ -z $source ]] || words+=("$source")
  done <<<"$TRIAGE_SOURCES"
}
add_backends() {
  read -r -d '' -a backends <<<"${TRIAGE_BACKEND//,/ }" || true
  ((${#backends[@]})) || refuse "set the input 'backend', such as migraphx-gpu, so that a runner that lost its GPU goes red."
  for backend in "${backends[@]}"; do words+=(--backend "$backend"); done
}
install_backends() {
  if [[ $TRIAGE_BACKEND =~ migraphx-(gpu-compile|gpu-emulated|opt) ]]; then
    works "${BASH_REMATCH[0]}" || "${bot[@]}" install-ref --gpu
  elif [[ $TRIAGE_BACKEND == *migraphx-ref* ]]; then
    works migraphx-ref || "${bot[@]}" install-ref
  fi
}
works() {
  "${bot[@]}" doctor --backend "$1" ${TRIAGE_CONFIG:+--config "$TRIAGE_CONFIG"} >/dev/null
}
add_publishing() {
  words+=(--repo "$GITHUB_REPOSITORY")
  [[ ${TRIAGE_FAIL_ON_REGRESSION,,} != true ]] || words+=(--fail-on-regression)
}

if [[ -z $TRIAGE_CONFIG && ! -e .git && ! -e .github ]]; then
  echo "::warning::migraphx-triage: nothing is checked out, so no settings are read. Add actions/checkout before it."
fi

case $TRIAGE_COMMAND in
run)
  add_sources
  add_backends
  install_backends
  add_publishing
  words+=(--out "$TRIAGE_RESULTS")
  ;;
select)
  add_sources
  words+=(--repo "$GITHUB_REPOSITORY" --out "$TRIAGE_CASES")
  ;;
comment) words+=(--repo "$GITHUB_REPOSITORY" --out "$TRIAGE_CASES") ;;
sweep)
  add_backends
  install_backends
  words+=(--out "$TRIAGE_RESULTS")
  if [[ -e $TRIAGE_CASES ]]; then words+=(--cases "$TRIAGE_CASES"); else refuse "there is no list of cases. Run select first."; fi
  ;;
build)
  add_backends
  words+=(--repo "$GITHUB_REPOSITORY" --cases "$TRIAGE_CASES" --out "$TRIAGE_RESULTS")
  ;;
publish)
  words+=("$TRIAGE_RESULTS" --report "$TRIAGE_RESULTS/report.html")
  add_publishing
  [[ ! -e $TRIAGE_CASES ]] || words+=(--cases "$TRIAGE_CASES")
  echo "results=$TRIAGE_RESULTS" >>"$GITHUB_OUTPUT"
  ;;
*) refuse "the input 'command' must be run, select, sweep, build, publish or comment." ;;
esac

read -r -d '' -a more <<<"$TRIAGE_ARGS" || true
exec "${bot[@]}" "${words[@]}" ${TRIAGE_CONFIG:+--config "$TRIAGE_CONFIG"} "${more[@]}"
