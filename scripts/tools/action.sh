#!/usr/bin/env bash
# The body of action.yml: checks $MODELS with $OPTIONS, and their plans if $PLANS is true.
set -eo pipefail

read -rd '' -a options <<<"${OPTIONS-}" || true
case ${PLANS-true} in
  true | True | TRUE) options+=(--plans) ;;
  false | False | FALSE) ;;
  *)
    echo "::error::The input 'plans' must be true or false." >&2
    exit 2
    ;;
esac
# Splitting at line ends alone keeps paths with spaces whole. oneplan expands the patterns itself,
# since the bash of macOS has no `**`.
IFS=$'\r\n' read -rd '' -a models <<<"${MODELS:?names no files}" || true

exec "$ONEPLAN" check --annotate --summary "$GITHUB_STEP_SUMMARY" "${options[@]}" -- "${models[@]}"
