#!/usr/bin/env python3
"""Fails if some modules of a crate import each other in a circle.

It compares the modules that have one parent, each together with its own submodules. A name that
is re-exported counts for the module that defines it. Tests may import anything.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]

NOT_CODE = re.compile(r"""//[^\n]*|'(?:\\.|[^\\'])'|r(#+)".*?"\1|"(?:\\.|[^\\"])*\"""", re.DOTALL)
TESTS = re.compile(r"^#\[cfg\((all\()?test\b[^\n]*\n[^\n]*mod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse ([^;]+);")
PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def imports(tree: str) -> Iterator[tuple[str, Name]]:
    """Each name that a `use` declares, with its path."""
    prefixes: list[Name] = [()]
    words: Name = ()
    for token in re.findall(r"\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + words)
            words = ()
        elif token in ",}":
            if words:
                path = prefixes[-1] + (words[:-2] if "as" in words else words)
                path = path[:-1] if path[-1] == "self" else path
                yield words[-1] if "as" in words else path[-1], path
            words = ()
            if token == "}":
                prefixes.pop()
        else:
            words += (token,)


class Crate:
    def __init__(self, source: Path) -> None:
        self.code: dict[Name, str] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            module = parts[:-1] if parts[-1] == "mod" or parts in [("lib",), ("main",)] else parts
            if not any(part.endswith("tests") for part in module):
                code = TESTS.sub("", NOT_CODE.sub("", file.read_text()))
                self.code[module] = self.code.get(module, "") + code
        self.imports = {
            module: [item for tree in USE.findall(code) for item in imports(tree)]
            for module, code in self.code.items()
        }

    def home(self, module: Name, path: Name) -> Name | None:
        """The module that defines what `path` means in `module`. None for another crate's item."""
        for place, part in enumerate(path):
            if part in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[part]
            elif (*module, part) in self.code:
                module = (*module, part)
            elif place == 0:
                return None
            else:
                source = dict(self.imports[module]).get(part)
                return self.home(module, source + path[place + 1 :]) if source else module
        return module

    def circles(self) -> Iterator[tuple[Name, list[str]]]:
        """Each module whose children form a circle, with one such circle."""
        graphs: dict[Name, dict[str, set[str]]] = {}
        for module, code in self.code.items():
            paths = [path for _, path in self.imports[module]]
            paths += [tuple(path.split("::")) for path in PATH.findall(code)]
            for home in filter(None, (self.home(module, path) for path in paths)):
                for depth, (ours, theirs) in enumerate(zip(module, home, strict=False)):
                    if ours != theirs:
                        graphs.setdefault(module[:depth], {}).setdefault(ours, set()).add(theirs)
                        break
        for parent, graph in sorted(graphs.items()):
            try:
                TopologicalSorter({child: sorted(graph[child]) for child in sorted(graph)}).prepare()
            except CycleError as error:
                yield parent, error.args[1][::-1]


def main() -> int:
    found = {
        "::".join((source.parent.name, *parent)): circle
        for source in sorted(Path(__file__).resolve().parent.parent.glob("crates/*/src"))
        for parent, circle in Crate(source).circles()
    }
    for parent in sorted(found):
        print(f"{parent} has a circle of imports: {' -> '.join(found[parent])}", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
