#!/usr/bin/env bash
# The body of action.yml: checks $MODELS with $OPTIONS, and their plans if $PLANS is true.
set -eo pipefail

read -rd '' -a options <<<"${OPTIONS-}" || true
# Splitting at line ends alone keeps paths with spaces whole while patterns expand.
IFS=$'\r\n'
# shellcheck disable=SC2206
models=(${MODELS:?names no files})

"$ONEPLAN" check --annotate --summary "$GITHUB_STEP_SUMMARY" "${options[@]}" -- "${models[@]}"

[[ $PLANS == true ]] || exit 0
status=0
for model in "${models[@]}"; do
  "$ONEPLAN" compile --check --annotate "${options[@]}" -- "$model" || status=$?
done
exit $status
