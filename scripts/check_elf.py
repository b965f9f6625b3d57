#!/usr/bin/env python3
"""check_elf.py TREE: fails if a program or library in it asks for more than RHEL 8 has."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

NEWEST = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|util|gcc_s)\.so\.\d|ld-linux-[\w-]+\.so\.\d")


def flaws(description: str, ours: set[str]) -> Iterator[str]:
    """Reads what readelf says of a file. `ours` are the names of the files in its tree."""
    for version in re.findall(r"Name: (\S+) +Flags:", description):
        # One that is not a number, such as GLIBC_ABI_DT_RELR, is newer than all of ours.
        parts = re.fullmatch(r"([A-Z]+)_([\d.]+)", version)
        if not parts or tuple(map(int, parts[2].split("."))) > NEWEST.get(parts[1], ()):
            yield f"needs {version}"
    if "(RELR)" in description:
        yield "has packed relocations"
    for library in re.findall(r"Shared library: \[(.*)\]", description):
        if library not in ours and not SYSTEM.fullmatch(library):
            yield f"needs {library}"
    for path in re.findall(r"Library r(?:un)?path: \[(.*)\]", description):
        if path != "$ORIGIN":
            yield f"looks for libraries in {path}"
    alignments = [int(word, 16) for word in re.findall(r"^ *LOAD .* (\w+)$", description, re.MULTILINE)]
    if re.search(r"Machine: +AArch64", description) and min(alignments) < 65536:
        yield "is not aligned for pages of 64 KiB"


def main(tree: Path) -> int:
    files = [path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    found = [] if binaries else [f"{tree} has no ELF files"]
    for path in binaries:
        description = subprocess.check_output(["env", "LC_ALL=C", "readelf", "-hldVW", path], text=True)
        found += [f"{path} {flaw}" for flaw in flaws(description, {path.name for path in binaries})]
    print("\n".join(found) or f"{len(binaries)} ELF files need nothing newer than glibc 2.28")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
