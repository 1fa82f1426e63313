#!/usr/bin/env bash
# Installs the committed tree outside the checkout in each way that a user might, and runs the
# main job with each. It needs a Vulkan driver. Set CARGO_TARGET_DIR to keep the builds.
set -euo pipefail

root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target}
cd "$work"
git init -q source
git -C source pull -q "$root" HEAD
libraries=(oneplan-compute oneplan-css oneplan-format oneplan-layers oneplan-runtime)
crates=("${libraries[@]}" oneplan)
# Kept builds may save compiling the dependencies, but must never stand in for our own crates.
(cd source && cargo clean -q "${crates[@]/#/--package=}")
mkdir models crates
cp source/plans/connect4.{onnx,jsonl} models

# Each way in must block the three stones in column 3 of the second position.
expect_block() { grep 'column 3'; }

main_job() {
  rm -f models/*.plan.json
  "$1/bin/oneplan" compile models/connect4.onnx
  sed -n 2p models/connect4.jsonl |
    "$1/bin/oneplan" run models/connect4.plan.json --device gpu | expect_block
}

echo "== cargo install --git"
cargo install --debug --locked --git "file://$work/source" --root from-git oneplan
main_job from-git

echo "== the packaged crates"
(cd source && cargo package --no-verify --target-dir "$work/packages" "${crates[@]/#/--package=}")
for name in "${crates[@]}"; do
  mkdir "crates/$name"
  tar -xzf packages/package/"$name"-[0-9]*.crate -C "crates/$name" --strip-components 1
done
# These stand in for the registry, which does not have the crates before their release.
patches=()
for name in "${libraries[@]}"; do
  patches+=(--config "patch.crates-io.$name.path='$work/crates/$name'")
done
cargo install --debug "${patches[@]}" --path crates/oneplan --root from-crates
main_job from-crates

echo "== a fresh crate that depends on the runtime alone"
cargo new -q --vcs none fresh
echo 'oneplan-runtime = { path = "../crates/oneplan-runtime" }' >> fresh/Cargo.toml
sed -n '/^\[profile\.dev/,/^$/p' source/Cargo.toml >> fresh/Cargo.toml
awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' source/docs/rust.md |
  sed 's|plans/|models/|' > fresh/src/main.rs
cargo run "${patches[@]}" --manifest-path fresh/Cargo.toml | expect_block

echo "== the same without wgpu"
sed -i 's|oneplan-runtime" }|oneplan-runtime", default-features = false }|' fresh/Cargo.toml
cargo run "${patches[@]}" --manifest-path fresh/Cargo.toml | expect_block
if grep -q wgpu fresh/Cargo.lock; then exit 1; fi

echo "== the build.rs example"
cargo run --manifest-path source/examples/embedded/Cargo.toml | expect_block
echo "all five work"
