# shellcheck shell=sh
# For other scripts to source.

is_present() {
    case $1 in
    *.pc) pkg-config --exists "${1%.pc}" ;;
    libclang) /sbin/ldconfig -p | grep -q 'libclang-[0-9]' ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

# install_idle PACKAGE...
# Debian would start their daemons, now and at each boot. The tests start private ones instead.
install_idle() (
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap '$sudo rm -f $policy' EXIT
        trap 'exit 1' HUP INT TERM
        printf '#!/bin/sh\nexit 101\n' | $sudo install -m 755 /dev/stdin $policy
    fi
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
    for package; do
        # Most have no service of their name.
        $sudo systemctl disable "$package.service" 2>/dev/null || true
    done
)

# need COMMAND:PACKAGE...
# Installs the Debian package of each command that is missing. NAME.pc stands for a library.
# With may_install=false it only names those that are missing.
need() {
    commands='' packages=''
    for pair; do
        if ! is_present "${pair%:*}"; then
            commands="$commands ${pair%:*}" packages="$packages ${pair#*:}"
        fi
    done
    [ -n "$packages" ] || return 0

    sudo=''
    [ "$(id -u)" = 0 ] || sudo=sudo
    if ! ${may_install:-true} || ! command -v apt-get >/dev/null || ! command -v "${sudo:-true}" >/dev/null; then
        echo "$0: these commands are missing:$commands" >&2
        echo "$0: install them and run this again. Debian has them in:$packages" >&2
        exit 1
    fi
    echo "$0: installing$packages" >&2
    # One unreachable source fails the update, though the others may have all that we need.
    $sudo apt-get update -qq || true
    # shellcheck disable=SC2086 # It is a list.
    install_idle $packages
}

# unpack_debian_13 DIRECTORY PACKAGE...
# Unpacks these packages of Debian 13, and all that they need, in that directory. It needs apt but not root, and installs nothing.
# They are for this machine, unless $architecture names another.
unpack_debian_13() (
    root=$1 state=$1.apt architecture=${architecture:-$(dpkg --print-architecture)}
    shift
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$state/none"
    # shellcheck disable=SC2016 # It is apt's variable.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$state/sources.list"
    # With an empty list of what is installed, apt fetches everything.
    : >"$state/status"
    apt() {
        apt-get -qq -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
            -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
            -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Debug::NoLocking=1 \
            -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" "$@" >&2
    }
    apt update
    apt install --download-only --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do
        dpkg --extract "$package" "$root"
    done
    rm -r "$state"
)

need_cargo() {
    if ! command -v cargo >/dev/null; then
        echo "$0: cargo is missing. Install Rust from https://rustup.rs and run this again." >&2
        exit 1
    fi
}

# need_conda_forge DIRECTORY ARGUMENT...
# Installs these packages of conda-forge in that directory, unless they are there.
need_conda_forge() (
    environment=$1
    shift
    [ "$(cat "$environment/installed" 2>/dev/null)" != "$*" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "$0: micromamba is missing. Install it from conda-forge and run this again." >&2
        return 1
    fi
    micromamba create --quiet --yes --prefix "$environment" --override-channels --channel conda-forge "$@" >&2 &&
        echo "$*" >"$environment/installed"
)

# Puts a Rust that can build for aarch64 first in PATH: rustup's, or else conda-forge's, in Cargo's directory.
need_rust_for_arm() {
    if [ -d "$(rustc --print target-libdir --target aarch64-unknown-linux-gnu 2>/dev/null)" ]; then return; fi
    if ! command -v micromamba >/dev/null; then
        rustup target add aarch64-unknown-linux-gnu
        return
    fi
    rust=$(realpath -m "${CARGO_TARGET_DIR:-target}/rust-for-arm")
    [ -x "$rust/bin/cargo" ] || micromamba create --quiet --yes --prefix "$rust" --channel conda-forge --no-deps \
        rust=1.94.0 rust-std-x86_64-unknown-linux-gnu=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 >&2
    PATH=$rust/bin:$PATH
}

# with_arm_emulator COMMAND...
# Runs it in a namespace where the kernel hands each program for aarch64 to an emulator. That needs Linux 6.7.
with_arm_emulator() (
    emulator=$(realpath -m "${CARGO_TARGET_DIR:-target}/arm/debian")
    # Debian 12's cannot make mpiexec the reaper of its ranks' children.
    [ -x "$emulator/usr/bin/qemu-aarch64" ] || unpack_debian_13 "$emulator" qemu-user
    magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
    mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
    # shellcheck disable=SC2016 # They are the inner shell's.
    unshare --map-root-user --mount sh -ec 'mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
        printf %s "$0" >/proc/sys/fs/binfmt_misc/register; exec "$@"' \
        ":aarch64:M::$magic:$mask:$emulator/usr/bin/qemu-aarch64:FP" "$@"
)

# Installs the tools that come from PyPI in an environment in Cargo's directory, and names that in $tools.
need_python_tools() {
    need python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:python3-venv
    tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/python-tools")
    if ! cmp -s scripts/python-tools.txt "$tools/installed"; then
        python3 -m venv --clear "$tools"
        "$tools/bin/pip" install --quiet --disable-pip-version-check -r scripts/python-tools.txt
        cp scripts/python-tools.txt "$tools/installed"
    fi
}
