# shellcheck shell=bash
# Sourced by the checks that compile the contract and stress suites in a way of their own.

# new_suite_package FOLDER
# Makes a package of those two suites alone. In the library's own package, each such build would
# also compile tokio, criterion and the other suites' dependencies.
new_suite_package() {
    local -r folder="$1"
    local feature feature_list=
    for feature in "${features[@]}"; do
        # These suites run nothing on tokio.
        [[ $feature == tokio ]] || feature_list+="'$feature', "
    done

    mkdir -p "$folder"
    cp Cargo.lock "$folder"
    cat >"$folder/Cargo.toml" <<TOML
[package]
name = "suites"
edition = "2024"

[[test]]
name = "contract"
path = '$root/tests/contract/main.rs'

[[test]]
name = "stress"
path = '$root/tests/stress/main.rs'

[dependencies]
fastrand = "2"
permitq = { path = '$root', features = [$feature_list] }
proptest = { version = "1", default-features = false, features = ["std"] }
static_assertions = "1"

[profile.dev]
debug = "line-tables-only"

# Making a queue with statistics is most of the work of most tests, unless the library is optimized.
# Its generic code is compiled with the suites, and so stays unoptimized. Below level 2, it would share
# generic code with a standard library that is not optimized.
[profile.dev.package.permitq]
opt-level = 2

[workspace]
TOML
}
