"""Builds the wheel: an installed tree, which pip unpacks into an environment's prefix.

pip calls this as a PEP 517 backend. It needs Cargo, and nothing from PyPI.
"""

from __future__ import annotations

import base64
import hashlib
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# By the number in an ELF file's header.
MACHINES = {62: "x86_64", 183: "aarch64"}

# sh would drop variables with unusual names, such as exported functions. -p keeps start-up files out.
TOOL = """#!/bin/bash -p
self=$0
[[ ! -L $self ]] || self=$(readlink -f "$self")
[[ $self == */* ]] || self=./$self
exec -a {name} "${{self%/*}}/{target}" "$@"
"""


def cargo(*arguments: str | Path) -> str:
    if not shutil.which("cargo"):
        sys.exit("Building Rankwire needs Cargo. Install Rust from https://rustup.rs and try again.")
    return subprocess.check_output(["cargo", *arguments], cwd=ROOT, text=True)


def version() -> str:
    packages = json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]
    return str(next(package["version"] for package in packages if package["name"] == "rankwire-cli"))


def metadata() -> bytes:
    return (
        f"""Metadata-Version: 2.4
Name: rankwire
Version: {version()}
Summary: An implementation of MPI 5.0 with MPICH's binary interface
License-Expression: MIT OR Apache-2.0
Description-Content-Type: text/markdown

""".encode()
        + (ROOT / "README.md").read_bytes()
    )


def contents(path: Path) -> bytes:
    """A wheel holds no links, and a second copy of a library would have a state of its own."""
    if not path.is_symlink():
        return path.read_bytes()
    if path.parent.name == "bin":
        return TOOL.format(name=path.name, target=path.readlink()).encode()
    return f"INPUT({path.readlink()})\n".encode()


def platform_tag(files: list[bytes]) -> str:
    """The oldest glibc that has every symbol version which the files ask for."""
    binaries = [data for data in files if data.startswith(b"\x7fELF")]
    minor = max(int(minor) for data in binaries for minor in re.findall(rb"GLIBC_2\.(\d+)", data))
    machine = MACHINES.get(int.from_bytes(binaries[0][18:20], "little"), platform.machine())
    return f"manylinux_2_{minor}_{machine}"


def record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as prefix:
        cargo("run", "--locked", "--release", "--", "install", "--prefix", prefix)
        return pack(prefix, wheel_directory)


def pack(prefix: str, wheel_directory: str) -> str:
    """Makes a wheel of an installed tree, and returns its name."""
    stem = f"rankwire-{version()}"
    paths = sorted(path for path in Path(prefix).rglob("*") if path.is_file())
    files = {f"{stem}.data/data/{path.relative_to(prefix)}": contents(path) for path in paths}

    tag, info = f"py3-none-{platform_tag(list(files.values()))}", f"{stem}.dist-info"
    files |= {f"{info}/licenses/{path.name}": path.read_bytes() for path in sorted(ROOT.glob("LICENSE-*"))}
    files[f"{info}/METADATA"] = metadata()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: rankwire\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    records = "".join(record(name, data) for name, data in files.items())
    files[f"{info}/RECORD"] = f"{records}{info}/RECORD,,\n".encode()

    wheel = Path(wheel_directory, f"{stem}-{tag}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if data.startswith((b"\x7fELF", b"#!")) else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    stem = f"rankwire-{version()}"
    sdist = Path(sdist_directory, f"{stem}.tar.gz").resolve()
    extra = f"--add-virtual-file={stem}/PKG-INFO:{metadata().decode()}"
    subprocess.check_call(["git", "archive", f"--prefix={stem}/", extra, "-o", sdist, "HEAD"], cwd=ROOT)
    return sdist.name
