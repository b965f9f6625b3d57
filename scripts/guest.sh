# shellcheck shell=sh
# An emulated machine with no network, for other scripts to source. Making one needs packages.sh, and Debian on x86-64.

PATH=$PATH:/usr/sbin:/sbin
libraries=/usr/lib/x86_64-linux-gnu

# new_guest NAME [PACKAGE...]
# Unpacks qemu, a kernel and these packages in $debian, and starts the machine's only file system in $guest.
new_guest() {
    need cpio:cpio depmod:kmod
    home=$(realpath -m "${CARGO_TARGET_DIR:-target}/$1")
    debian=$home/debian guest=$home/guest
    shift
    # Installing these could replace another qemu, and would add a kernel to the boot menu.
    if ! [ -e "$debian/unpacked" ]; then
        rm -rf "$debian"
        mkdir -p "$debian/archives"
        kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2 }')
        wanted=$(apt-get install --simulate --reinstall --no-install-recommends qemu-system-x86 "$@" |
            awk '/^Inst/ { print $2 }')
        # shellcheck disable=SC2086 # It is a list.
        (cd "$debian/archives" && apt-get download -qq busybox-static "$kernel" $wanted)
        for archive in "$debian"/archives/*.deb; do
            dpkg --extract "$archive" "$debian"
        done
        [ -e "$debian/lib" ] || ln -s usr/lib "$debian/lib"
        depmod --basedir "$debian" "$(ls "$debian/lib/modules")"
        rm -r "$debian/archives"
        touch "$debian/unpacked"
    fi
    version=$(ls "$debian/lib/modules") unpacked_libraries=$debian$libraries:$debian/lib/x86_64-linux-gnu

    rm -rf "$guest"
    mkdir -p "$guest"/work "$guest"/bin "$guest"/modules "$guest"/etc
    # Without this name libfabric finds no connected endpoints, and the NFS server no clients.
    echo '127.0.0.1 localhost' >"$guest/etc/hosts"
    cp "$(find "$debian" -type f -path '*/bin/busybox')" "$guest/bin"
}

# add_libraries_of FILE...
add_libraries_of() {
    LD_LIBRARY_PATH=$unpacked_libraries ldd "$@" | grep -o '/[^ ]* (' | tr -d '(' | sort -u | while read -r library; do
        install -D "$library" "$guest${library#"$debian"}"
    done
}

# run_guest SCRIPT MODULE...
# Runs that script on the machine of new_guest.
run_guest() {
    script=$1
    shift
    modprobe --dirname "$debian" --set-version "$version" --config /dev/null --show-depends --all "$@" |
        awk '/^insmod/ && !seen[$2]++ { print $2 }' | nl -n rz | while read -r place module; do
        cp "$module" "$guest/modules/$place-${module##*/}"
    done
    LD_LIBRARY_PATH=$unpacked_libraries QEMU_MODULE_DIR=$debian$libraries/qemu \
        boot_guest "$script" "$debian/usr/bin/qemu-system-x86_64" -L "$debian/usr/share/qemu" -L "$debian/usr/share/seabios" \
        -cpu max -kernel "$debian/boot/vmlinuz-$version" -append 'console=ttyS0 quiet panic=-1'
}

# boot_guest SCRIPT QEMU [OPTION...]
# Runs that file of scripts/ with --in-guest, among the files of $guest. It must print a line that starts with "All passed".
boot_guest() {
    script=$1
    shift
    install -D --target-directory "$guest/work/scripts" scripts/guest.sh "scripts/$script"
    cat >"$guest/init" <<END
#!/bin/busybox sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox
busybox mkdir -p /busybox /proc /sys /dev /tmp
/bin/busybox --install -s /busybox
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do [ ! -e \$module ] || insmod \$module; done
ip link set lo up
echo
sh /work/scripts/$script --in-guest
poweroff -f
END
    chmod +x "$guest/init"
    (cd "$guest" && find . | cpio --quiet --create --format newc) >"$home/initrd"

    timeout --foreground 3600 "$@" -accel tcg -smp 2 -m 3G -nic none -vga none -display none -monitor none -serial stdio \
        -no-reboot -initrd "$home/initrd" </dev/null | tee "$home/log"
    grep -q '^All passed' "$home/log"
}

# check COMMAND...
# For the guest. A failure sets $status.
check() {
    if timeout 300 "$@" >/tmp/output 2>&1 </dev/null; then
        echo "ok: $*"
    else
        echo "FAILED: $*"
        cat /tmp/output
        # shellcheck disable=SC2034 # The caller reads it.
        status=1
    fi
}
