# shellcheck shell=bash
# Fetches what the tests need and the machine lacks. Other scripts source this, in the root folder.

tools="$PWD/target/tools"

# Installs Debian packages, if this user may.
from_debian() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo -n)
    command -v apt-get >/dev/null && "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# Installs conda-forge packages into a folder of their own, which needs no root.
from_conda_forge() {
    local prefix="$tools/$1" conda
    shift
    conda=$(command -v micromamba || command -v mamba || command -v conda) &&
        { [ -d "$prefix/conda-meta" ] || "$conda" create -y -q -p "$prefix" -c conda-forge "$@"; }
}

give_up() {
    echo "Could not install $1. Install it with your package manager, and run this again." >&2
    exit 2
}

# `verify` exits with 2 when there is no adapter.
has_adapter() {
    local status=0
    "$ONEPLAN" verify tests/traps/tanh.onnx >/dev/null 2>&1 || status=$?
    [ "$status" != 2 ]
}

# Builds the command along with the tests. By itself it would get other features, and a second build.
need_command() {
    cargo test --locked --no-run
    export ONEPLAN="${CARGO_TARGET_DIR:-$PWD/target}/debug/oneplan"
}

need_adapter() {
    need_command
    has_adapter && return
    echo "There is no GPU adapter, so the tests will use Mesa's software one." >&2
    from_debian mesa-vulkan-drivers libvulkan1 && has_adapter && return
    from_conda_forge vulkan mesa-lavapipe libvulkan-loader || give_up "a Vulkan driver"
    VK_DRIVER_FILES=$(echo "$tools"/vulkan/share/vulkan/icd.d/lvp_icd*.json)
    export VK_DRIVER_FILES LD_LIBRARY_PATH="$tools/vulkan/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    has_adapter || give_up "a Vulkan driver"
}

need_browser() {
    command -v chromium >/dev/null || from_debian chromium || give_up Chromium
    command -v npm >/dev/null || give_up "Node.js 20 or later"
    [ web/node_modules -nt web/package-lock.json ] || npm --prefix web ci
    # With micromamba, the package's own build fetches a Rust that targets WebAssembly.
    command -v micromamba >/dev/null || rustup target add wasm32-unknown-unknown
}

# The Firefox that a machine has may be too old for WebGPU, so conda-forge's comes first.
need_firefox() {
    if [ -n "${FIREFOX-}" ]; then
        return
    elif from_conda_forge firefox firefox; then
        FIREFOX=$tools/firefox/bin/firefox
    else
        FIREFOX=$(command -v firefox || { from_debian firefox-esr >&2 && command -v firefox-esr; }) ||
            give_up Firefox
    fi
    export FIREFOX
}

# Puts a Python with the packages of these requirement files first on the path.
need_python() {
    [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python" || give_up "Python 3.11 or later"
    export PATH="$tools/python/bin:$PATH"
    pip install --quiet --disable-pip-version-check "${@/#/--requirement=}"
}
