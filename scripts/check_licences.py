#!/usr/bin/env python3
"""Fails if a dependency can be had only under a licence that would bind those who use Rankwire."""

import json
import re
import subprocess
import sys

PERMISSIVE = {"Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "Unicode-3.0", "Zlib"}


def is_permissive(expression: str) -> bool:
    """Reads an SPDX expression, in which AND binds more tightly than OR. Old crates write OR as a slash."""
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_permissive(group[1]) else "other")
    choices = re.split(r" OR |/", expression)
    return any(all(name.strip() in PERMISSIVE for name in choice.split(" AND ")) for choice in choices)


def main() -> int:
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    refused = [package for package in packages if not is_permissive(package["license"] or "")]
    for package in refused:
        licence = package["license"] or "no stated licence"
        print(f"{package['name']} {package['version']} is under {licence}", file=sys.stderr)
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main())
