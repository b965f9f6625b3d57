# shellcheck shell=sh
# For other scripts to source.

# need COMMAND:PACKAGE...
# Installs the Debian package of each command that is missing.
need() {
    commands='' packages=''
    for pair; do
        if ! command -v "${pair%:*}" >/dev/null; then
            commands="$commands ${pair%:*}" packages="$packages ${pair#*:}"
        fi
    done
    [ -n "$packages" ] || return 0

    sudo=''
    [ "$(id -u)" = 0 ] || sudo=sudo
    if ! command -v apt-get >/dev/null || ! command -v "${sudo:-true}" >/dev/null; then
        echo "$0: these commands are missing:$commands" >&2
        echo "$0: install them and run this again. Debian has them in:$packages" >&2
        exit 1
    fi
    echo "$0: installing$packages" >&2
    # One unreachable source fails the update, though the others may have all that we need.
    $sudo apt-get update -qq || true
    # shellcheck disable=SC2086 # It is a list.
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages
}

need_cargo() {
    if ! command -v cargo >/dev/null; then
        echo "$0: cargo is missing. Install Rust from https://rustup.rs and run this again." >&2
        exit 1
    fi
}
