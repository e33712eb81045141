"""What a notebook needs, found by following its imports and the paths that it names."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# These come with tilebook or with the kernel.
_PRESENT = {"tilebook", "tilebook_reference", "numpy", "numba", "llvmlite"}
_PRESENT |= {"ml_dtypes", "IPython", *sys.stdlib_module_names}
_PATH = re.compile(r"""["'(]([\w-]+[./][\w./-]*)["')]| / "([\w.-]+)["]""")
_ON_DEVICE = re.compile(r"""pyopencl|\.opencl\b|(backend|\.to\().*["']opencl["']""")


def relocated(text: str) -> str:
    """In a checkout, `perf` lies beside the book's folder. Here it lies inside."""
    return text.replace("../perf/", "perf/").replace('sys.path.insert(0, "..")\n', "")


@dataclass
class Needs:
    """Which `available` files or folders of them, which packages, and what device."""

    available: Mapping[str, Path]
    files: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    opencl: bool = False

    def covers(self, name: str) -> bool:
        return any(_within(name, path) for path in self.files)

    def add_paths(self, text: str) -> None:
        """Those that stand in quotes, or in a link."""
        for path in map("".join, _PATH.findall(text)):
            if any(_within(name, path) for name in self.available):
                self.files.add(path)

    def add_code(self, code: str, package: str = "") -> None:
        self.add_paths(code)
        self.opencl |= bool(_ON_DEVICE.search(code))
        for module in _imports(code, package):
            parts = module.split(".")
            stems = ["/".join(parts[:n]) for n in range(1, len(parts) + 1)]
            files = {x + end for x in stems for end in (".py", "/__init__.py")}
            files &= self.available.keys()
            for file in files - self.files:
                self.files.add(file)
                source = relocated(self.available[file].read_text(encoding="utf-8"))
                self.add_code(source, ".".join(Path(file).parent.parts))
            if parts[:2] == ["tilebook", "viz"] and not module.endswith("_explorer"):
                self.packages.add("matplotlib")
            elif not files and parts[0] not in _PRESENT:
                self.packages.add(parts[0])


def _within(name: str, path: str) -> bool:
    return f"{name}/".startswith(path.rstrip("/") + "/")


def _imports(code: str, package: str) -> Iterator[str]:
    """At the top level only: an import in a function may never run."""
    for node in ast.parse(code).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = [package if node.level else None, node.module]
            yield from (".".join(filter(None, [*above, x.name])) for x in node.names)
