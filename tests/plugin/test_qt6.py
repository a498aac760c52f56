"""QGIS 4 runs on Qt 6. No QGIS 4 can be installed for the tests, but PyQt6 can."""

import ast
import importlib
import json
import re
import shutil

import pytest
from qgis.PyQt.QtCore import Qt

from rs_detector_plugin import settings
from tests.plugin.scenes import ROOT, backend_python

pytestmark = pytest.mark.slow

REQUIREMENT = "PyQt6==6.12.2"
MODULES = ("QtCore", "QtGui", "QtNetwork", "QtWidgets", "QtXml", "sip")
CANARY = """
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QRegExp, Qt
from qgis.PyQt.QtWidgets import QDialog

def for_qt_5_only(dialog: QDialog, canvas: QgsMapCanvas) -> None:
    print(Qt.LeftButton, dialog.exec_(), canvas.getContentsMargins())
"""
RESOLVE = """
import json, sys
sys.path.insert(0, sys.argv[1])
from PyQt6 import QtCore, QtGui, QtNetwork, QtWidgets, QtXml, sip
QtWidgets.QAction, QtWidgets.QShortcut = QtGui.QAction, QtGui.QShortcut  # As qgis.PyQt has them.
def exists(name):
    try:
        return eval(name) is not None
    except AttributeError:
        return False
print(json.dumps([name for name in sys.argv[2:] if not exists(name)]))
"""


@pytest.fixture(scope="module")
def pyqt6():
    folder = ROOT / ".qgis" / REQUIREMENT.replace("==", "-")
    if not folder.is_dir():
        staged = folder.with_name("PyQt6.part")
        backend_python("-m", "pip", "install", "--quiet", "--upgrade", "--target", staged, REQUIREMENT)
        staged.rename(folder)
    return folder


@pytest.fixture(scope="module")
def sources():
    return [CANARY, *(path.read_text(encoding="utf-8") for path in settings.PLUGIN_FOLDER.rglob("*.py"))]


def imports(source, package):
    """What a source takes from a package, as {the name that it uses: (module, name)}."""
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom))
    return {
        alias.asname or alias.name: (node.module, alias.name)
        for node in nodes
        if node.module.startswith(package)
        for alias in node.names
    }


def is_in_qt_5(owner, name):
    modules = ["qgis.core", "qgis.gui", *(f"qgis.PyQt.{module}" for module in MODULES)]
    return any(hasattr(getattr(m, owner, None), name) for m in [Qt, *map(importlib.import_module, modules)])


def qt_names(source):
    """Such as QtCore.Qt.MouseButton.LeftButton, and the setters of properties given to a constructor."""
    full = {
        used: ".".join([*module.split(".")[2:], name])
        for used, (module, name) in imports(source, "qgis.PyQt").items()
    }
    yield from full.values()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", text := ast.unparse(node)):
            first, _, rest = text.partition(".")
            if first in full:
                yield f"{full[first]}.{rest}"
        elif isinstance(node, ast.Call) and (owner := ast.unparse(node.func)) in full:
            setters = (f"set{word.arg[0].upper()}{word.arg[1:]}" for word in node.keywords if word.arg)
            yield from (f"{full[owner]}.{name}" for name in setters if is_in_qt_5(owner, name))


def test_every_class_function_and_constant_exists_in_pyqt6(pyqt6, sources):
    names = sorted({name for source in sources for name in qt_names(source)})
    assert len(names) > 100
    missing = json.loads(backend_python("-c", RESOLVE, pyqt6, *names).stdout)
    assert missing == ["QtCore.QRegExp", "QtCore.Qt.LeftButton"]  # The canary's.


def declare(name, thing):
    """A stub for a name of QGIS's: a class has its own members, untyped, and those of its Qt 6 base class."""
    classes = getattr(thing, "__mro__", ())
    base = next((c for c in classes if c.__module__.startswith("PyQt5.Qt")), None)
    if base is None:
        return f"{name}: Any\n"
    members = {member for c in set(classes) - set(base.__mro__) for member in vars(c) if member[0] != "_"}
    lines = [
        "def __init__(self, *a: Any, **k: Any) -> None: ...",
        *(f"{member}: Any" for member in members - {"None"}),
    ]
    head = f"class {name}({base.__module__.removeprefix('PyQt5.')}.{base.__name__}):"
    return "\n    ".join([head, *lines]) + "\n"


def write_stubs(folder, pyqt6, sources):
    (folder / "qgis" / "PyQt").mkdir(parents=True)
    (folder / "PyQt6").mkdir()
    for package in ("qgis", "qgis/PyQt", "PyQt6"):
        (folder / package / "__init__.pyi").touch()
    for module in MODULES:
        shutil.copy(pyqt6 / "PyQt6" / f"{module}.pyi", folder / "PyQt6")
        moved = "from PyQt6.QtGui import QAction as QAction, QShortcut as QShortcut" * (module == "QtWidgets")
        (folder / "qgis" / "PyQt" / f"{module}.pyi").write_text(f"from PyQt6.{module} import *\n{moved}")
    for module in ("core", "gui"):
        names = {name for source in sources for _, name in imports(source, f"qgis.{module}").values()}
        real = importlib.import_module(f"qgis.{module}")
        head = "from typing import Any\nfrom PyQt6 import QtCore, QtGui, QtNetwork, QtWidgets\n"
        (folder / "qgis" / f"{module}.pyi").write_text(
            head + "".join(declare(n, getattr(real, n)) for n in names)
        )


def test_every_method_that_is_called_on_a_qt_object_exists_in_pyqt6(pyqt6, sources, tmp_path):
    """mypy infers each object's class, and looks the method up in the stubs that come with PyQt6."""
    write_stubs(tmp_path, pyqt6, sources)
    (tmp_path / "canary.py").write_text(CANARY)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {tmp_path}\ncache_dir = {tmp_path}/cache\nstrict_optional = False\n"
        "ignore_missing_imports = True\nno_site_packages = True\n"
        "[mypy-qgis.*,PyQt6.*]\nignore_errors = True\n"
    )
    run = "import sys, mypy.api; print(*mypy.api.run(sys.argv[1:])[:2])"
    report = backend_python(
        "-c", run, "--config-file", tmp_path / "mypy.ini", tmp_path / "canary.py", "rs_detector_plugin"
    ).stdout
    # Where mypy knows only a base class, it also reports methods that the class lacks in Qt 5 too.
    missing = re.findall(
        r'(\w+)\.py:\d+: error: [^"]*"(?:type\[)?(\w+)]?".* has no attribute "(\w+)"', report
    )
    removed = [(file, owner, name) for file, owner, name in missing if is_in_qt_5(owner, name)]
    assert removed == [
        ("canary", "Qt", "LeftButton"),
        ("canary", "QDialog", "exec_"),
        ("canary", "QgsMapCanvas", "getContentsMargins"),
    ]
