"""Type stubs of QGIS 4 that mypy can use, made from the package qgis-stubs.

That package has the stubs that SIP wrote for a build of QGIS. It also has the build's `core/__init__.py` and
`gui/__init__.py`, which patch older names into the classes, as in
`QgsMapLayer.LayerType.VectorLayer = Qgis.LayerType.Vector`. mypy ignores such assignments, so here they are
moved into the classes.
"""

import re
import shutil
from collections import defaultdict

_PATCH = re.compile(r"^((?:Q\w+)(?:\.\w+)*)\.([A-Za-z]\w*) = (.*)$", re.MULTILINE)
_CLASS = re.compile(r"^( *)class (\w+).*:( \.\.\.)?$")


def _patches(source, words):
    """{class: [name]}, for the names among `words`."""
    patches = defaultdict(list)
    for owner, name, value in _PATCH.findall(source):
        if name in words:
            patches[value.rpartition(".")[0] if "." in owner else owner].append(name)
    return patches


def _patched(stub, patches):
    path = []
    for line in stub.splitlines():
        match = _CLASS.match(line)
        yield line.removesuffix(" ...") if match else line
        if match:
            indent = match[1] + "    "
            path[len(match[1]) // 4 :] = [match[2]]
            yield f"{indent}pass"
            declaration = " = ..." if "enum." in line else ": typing.Any"
            yield from (indent + name + declaration for name in patches[".".join(path)])


def write_stubs(folder, stubs, pyqt6, words):
    """`stubs` and `pyqt6` are folders that pip filled. Only the patched names among `words` are added."""
    given, qgis = stubs / "qgis-stubs", folder / "qgis"
    shutil.copytree(given / "PyQt", qgis / "PyQt")
    (folder / "PyQt6").mkdir()
    for stub in (pyqt6 / "PyQt6").glob("*.pyi"):
        shutil.copy(stub, folder / "PyQt6")
    for package in (qgis, qgis / "PyQt", folder / "PyQt6"):
        (package / "__init__.pyi").touch()
    for module in ("core", "gui"):
        patches = _patches((given / module / "__init__.py").read_text(encoding="utf-8"), words)
        lines = _patched((given / f"_{module}.pyi").read_text(encoding="utf-8"), patches)
        (qgis / f"_{module}.pyi").write_text("\n".join(lines), encoding="utf-8")
        (qgis / f"{module}.pyi").write_text(f"from qgis._{module} import *\n")
