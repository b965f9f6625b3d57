#!/usr/bin/env python3
"""notices.py TARGET: prints the licences of the crates that a build for that target links in."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def main(target: str) -> int:
    packages = json.loads(cargo("metadata", "--format-version=1", "--filter-platform", target))["packages"]
    roots = ["--package=rankwire-cli", "--package=rankwire-lib*"]
    tree = cargo("tree", *roots, "--target", target, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    print("Rankwire contains Rust's standard library (MIT OR Apache-2.0) and these crates.\n")
    holders = defaultdict(list)
    for package in packages:
        name = f"{package['name']} v{package['version']}"
        if package["source"] and name in linked:
            print(f"{name}: {package['license']}")
            for path in sorted(Path(package["manifest_path"]).parent.iterdir()):
                if path.is_file() and path.name.upper().startswith(NAMES):
                    holders[path.read_text(errors="replace").strip()].append(name)
    for text, names in holders.items():
        print(f"\n==== {', '.join(names)}\n\n{text}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
