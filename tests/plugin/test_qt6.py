"""QGIS 4 runs on Qt 6. No QGIS 4 can be installed for the tests, but PyQt6 and stubs of QGIS 4.2 can."""

import ast
import importlib
import json
import pkgutil
import re

import pytest
from qgis.PyQt.QtCore import Qt

from rs_detector_plugin import settings
from tests.plugin.qgis4_stubs import write_stubs
from tests.plugin.scenes import ROOT, backend_python

pytestmark = pytest.mark.slow

MODULES = ("QtCore", "QtGui", "QtNetwork", "QtWidgets", "QtXml", "sip")
CANARY = """
from qgis.core import QgsGeometry, QgsProcessing
from qgis.gui import QgsMapCanvas, QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import QRegExp, Qt
from qgis.PyQt.QtWidgets import QDialog

def not_for_qgis_4(dialog: QDialog, canvas: QgsMapCanvas, shape: QgsGeometry) -> None:
    print(Qt.LeftButton, dialog.exec_(), canvas.getContentsMargins())
    print(QgsProcessing.SourceType.TypeNothing, shape.isGeosEqual(shape), canvas.setExtent("all"))
"""
UNTYPED = {
    "core.QgsFields": "field indexOf names",
    "core.QgsLayerTreeGroup": "findLayerIds insertChildNode removeChildNode",
    "core.QgsLayerTreeLayer": "layerId",
    "core.QgsMapLayer": "customProperty id saveStyleToDatabaseV2 setCustomProperty setName source",
    "core.QgsProcessingAlgRunnerTask": "executed",
    "core.QgsProcessingFeatureSource": "Flag.FlagSkipGeometryValidityChecks fields sourceCrs sourceName",
    "core.QgsProcessingFeatureSourceDefinition": "filterExpression",
    "core.QgsProcessingOutputLayerDefinition": "sink",
    "core.QgsProperty": "staticValue",
    "core.QgsVectorLayer": "fields getFeatures selectedFeatureCount",
    "gui.QgsCheckableComboBox": "checkedItems checkedItemsChanged deselectAllOptions setDefaultText",
    "gui.QgsDockWidget": "closed",
    "gui.QgsFieldComboBox": "currentField fieldChanged layer setAllowEmptyFieldName setField setLayer",
    "gui.QgsMapLayerComboBox": "setAllowEmptyLayer setFilters",
    "gui.QgsProcessingAlgorithmWidgetBase": "showWidget",
}
"""Members that the plugin uses where mypy does not know the object's class."""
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


def installed(requirement, *options):
    folder = ROOT / ".qgis" / requirement.replace("==", "-")
    if not folder.is_dir():
        staged = folder.with_name(f"{folder.name}.part")
        backend_python(
            "-m", "pip", "install", "--quiet", "--upgrade", "--target", staged, *options, requirement
        )
        staged.rename(folder)
    return folder


@pytest.fixture(scope="module")
def pyqt6():
    return installed("PyQt6==6.12.2")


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


def plugin_classes():
    for each in pkgutil.walk_packages([str(settings.PLUGIN_FOLDER)], "rs_detector_plugin."):
        things = vars(importlib.import_module(each.name)).values()
        yield from (thing for thing in things if isinstance(thing, type) and thing.__module__ == each.name)


def overridden():
    """Such as core.QgsTask.run. If QGIS renamed one, ours would never be called, and nothing would fail."""
    return [
        f"{base.__module__.removeprefix('qgis._')}.{base.__name__}.{name}"
        for ours in plugin_classes()
        for base in ours.__mro__
        for name in vars(ours).keys() & vars(base).keys()
        if base.__module__.startswith("qgis._") and name[0] != "_"
    ]


@pytest.fixture(scope="module")
def report(pyqt6, sources, tmp_path_factory):
    """mypy infers each object's class, and looks its members up in the stubs of PyQt6 and QGIS 4.2."""
    folder = tmp_path_factory.mktemp("qgis4")
    members = [*overridden(), *(f"{c}.{name}" for c, names in UNTYPED.items() for name in names.split())]
    assert "gui.QgsMapTool.canvasPressEvent" in members
    named = "\n".join(["from qgis import core, gui", *members])
    words = set(re.findall(r"\w+", "\n".join([named, *sources])))
    write_stubs(folder, installed("qgis-stubs==1.0.0.dev2", "--no-deps", "--no-compile"), pyqt6, words)
    (folder / "canary.py").write_text(CANARY)
    (folder / "named.py").write_text(named)
    (folder / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {folder}\ncache_dir = {folder}/cache\nstrict_optional = False\n"
        "ignore_missing_imports = True\nno_site_packages = True\n"
        "python_version = 3.13\nenable_error_code = deprecated\n"
        "[mypy-qgis.*,PyQt6.*]\nignore_errors = True\n"
    )
    run = "import sys, mypy.api; print(*mypy.api.run(sys.argv[1:])[:2])"
    files = folder / "canary.py", folder / "named.py", "rs_detector_plugin"
    return backend_python("-c", run, "--config-file", folder / "mypy.ini", *files).stdout


def errors(report, pattern):
    """The file of each error that matches, with the pattern's groups."""
    return sorted(re.findall(rf"(\w+)\.py:\d+: error: {pattern}", report))


def test_every_member_that_is_used_exists_in_pyqt6_or_qgis_4(report):
    missing = errors(report, r'([^"]*)"(type\[)?([\w.]+)]?".* has no attribute "(\w+)"')
    # Where mypy knows only an object's base class, it also reports members that this lacks in Qt 5 too.
    removed = [
        (file, name)
        for file, start, is_class, owner, name in missing
        if is_class or (start.startswith("Module") and owner.startswith("qgis.")) or is_in_qt_5(owner, name)
    ]
    assert sorted(removed) == [
        ("canary", "LeftButton"),
        ("canary", "QRegExp"),
        ("canary", "QgsProcessingAlgorithmDialogBase"),
        ("canary", "TypeNothing"),
        ("canary", "exec_"),
        ("canary", "getContentsMargins"),
        ("widgets", "Filters"),  # Only where QGIS lacks its successor.
    ]
    assert "named" not in errors(report, "")


def test_nothing_that_qgis_4_deprecates_is_called(report):
    assert errors(report, r".*qgis\._\w+\.(\S+) is deprecated") == [
        ("canary", "QgsGeometry.isGeosEqual"),
        ("count_styles", "QgsMapLayer.saveStyleToDatabase"),  # Both only where QGIS lacks its successor.
        ("style", "QgsMapLayer.saveStyleToDatabase"),
    ]


def test_the_arguments_suit_qgis_4(report):
    """Lines with a keyword that the stubs lack are left out, since PyQt takes any property as one."""
    places = tuple(re.findall(r"(\S+) error: Unexpected keyword", report))
    rest = "\n".join(line for line in report.splitlines() if not line.startswith(places))
    faults = r"Argument \S+ to|Too many arguments for|Missing .* to|No overload variant of"
    assert errors(rest, rf'(?:{faults}) (?:"\w+" of )?"(Qgs\w+)"') == [("canary", "QgsMapCanvas")]
