# shellcheck shell=bash
# Sourced by every check: moves to the repository root, reports the check's time, installs tools.
set -euo pipefail

readonly check_name="${0##*/}"
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly root="$PWD"
target="$(realpath -m "${CARGO_TARGET_DIR:-target}")"
readonly target
readonly tools="$target/tools"

# The oldest compiler that the library supports.
msrv="$(sed -n 's/^rust-version = "\([0-9]*\.[0-9]*\).*/\1.0/p' Cargo.toml)"
readonly msrv
# The library's features, apart from `default`.
mapfile -t features < <(sed -n '/^\[features\]/,/^\[/{/^default /d; s/^\([a-z0-9_-]*\) = .*/\1/p}' Cargo.toml)
readonly features
host="$(rustc -vV | sed -n 's/^host: //p')"
readonly host
readonly -a cross_targets=(
    aarch64-unknown-linux-gnu
    aarch64-apple-darwin
    x86_64-pc-windows-msvc
    wasm32-unknown-unknown
    armv7-linux-androideabi # 32-bit pointers with threads
)

# Removed when the check ends. It is outside the checkout, and so outside the workspace.
scratch="$(mktemp -d)"
readonly scratch

finish() {
    local -ri status=$?
    local verdict=passed
    ((status == 0)) || verdict=FAILED
    rm -rf "$scratch"
    echo "$check_name $verdict in $SECONDS s"
}
trap finish EXIT
# Without these, a check that a signal ends would report the status of its last command.
trap 'exit 130' INT
trap 'exit 143' TERM

die() {
    echo "$check_name: $*" >&2
    exit 1
}

# Prints a command, then runs it.
show() {
    echo "\$ $*"
    "$@"
}

# conda_install FOLDER PACKAGE...
# Unpacks conda-forge packages into $tools/FOLDER, unless it already holds exactly those.
conda_install() {
    local -r prefix="$tools/$1"
    shift
    mkdir -p "$tools"
    (
        flock 3
        [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]] && exit
        command -v micromamba >/dev/null ||
            die "micromamba is not on PATH, and is needed to install $* from conda-forge"
        rm -rf "$prefix"
        # Without --no-deps, Rust would bring a second C toolchain along.
        micromamba create --yes --quiet --no-deps --prefix "$prefix" \
            --override-channels --channel conda-forge "$@"
        echo "$*" >"$prefix/.packages"
    ) 3>"$tools/conda.lock"
}

# Puts the oldest supported toolchain first on PATH, with a standard library for each target,
# and that library's source for any other.
use_msrv() {
    local triple
    local -a packages=("rust=$msrv" "rust-src=$msrv")
    for triple in "$host" "${cross_targets[@]}"; do
        packages+=("rust-std-$triple=$msrv")
    done
    conda_install msrv "${packages[@]}"
    export PATH="$tools/msrv/bin:$PATH" CARGO_TARGET_DIR="$target/msrv"
    [[ $(rustc --version) == "rustc $msrv "* ]] || die "wanted Rust $msrv, got $(rustc --version)"
}

# use_cargo_tool CRATE VERSION
# Puts a tool that conda-forge lacks on PATH. An interrupted build resumes where it stopped.
use_cargo_tool() {
    local -r crate="$1" version="$2"
    export PATH="$tools/bin:$PATH"
    [[ $(cargo "${crate#cargo-}" --version 2>/dev/null) == "$crate $version" ]] && return
    # These tools spend their time waiting for rustc, so optimizing them would never pay back.
    # cargo-semver-checks asks for its dependencies to be optimized even in a debug build.
    CARGO_PROFILE_DEV_DEBUG=false cargo install "$crate" --version "$version" --locked --debug \
        --config 'profile.dev.package."*".opt-level=0' \
        --root "$tools" --target-dir "$tools/build-$crate"
    rm -rf "$tools/build-$crate"
}
