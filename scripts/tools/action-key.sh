#!/usr/bin/env bash
# Prints the key under which action.yml caches its build: all that the program depends on.
set -euo pipefail
cd "$(dirname "$0")/../.."

# A program that was linked on one image may not start on an older one.
image="${ImageOS:-$(uname -r)}-$(uname -sm | tr ' ' -)"
source=$(find Cargo.toml Cargo.lock build.rs src css layers plan runtime patterns -type f | LC_ALL=C sort |
  while IFS= read -r file; do echo "$file" && cat "$file"; done | git hash-object --stdin)
echo "oneplan-$image-$source"
