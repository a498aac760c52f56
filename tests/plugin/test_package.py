"""The zip, against the rules of plugins.qgis.org, and its translation."""

import configparser
import string
import zipfile
from pathlib import PurePosixPath

from qgis.PyQt.QtCore import QTranslator

from rs_detector_plugin import settings, translation
from scripts import translations
from tests.plugin.scenes import backend_python

TOP = "rs_detector_plugin"


def test_the_zip_meets_the_repositorys_rules(plugin_zip):
    archive = zipfile.ZipFile(plugin_zip)
    paths = [PurePosixPath(name) for name in archive.namelist()]
    metadata = configparser.ConfigParser()
    metadata.read_string(archive.read(f"{TOP}/metadata.txt").decode())
    general = metadata["general"]

    assert plugin_zip.stat().st_size <= 25_000_000
    assert {path.parts[0] for path in paths} == {TOP}
    assert not {path.suffix for path in paths} & {".pyc", ".exe", ".dll", ".so", ".sh", ".bat", ".whl"}
    assert not any(entry.external_attr >> 16 & 0o111 for entry in archive.infolist())
    assert not any(part.startswith((".", "__pycache__")) for path in paths for part in path.parts)
    for name in (
        "LICENSE",
        general["icon"],
        "backend/modelfile/bundled/tree-crowns.onnx",
        "backend/training/convnext_atto.safetensors",
        "setup/pins/detect.txt",
    ):
        assert PurePosixPath(TOP, name) in paths
    assert (general["qgisMinimumVersion"], general["qgisMaximumVersion"]) == ("3.22", "4.99")
    assert all(name in general["about"] for name in ("uv", "PyPI", "PyTorch"))


def test_bandit_passes_all_that_is_in_the_zip(plugin_zip, tmp_path):
    zipfile.ZipFile(plugin_zip).extractall(tmp_path)
    assert (
        "No issues identified" in backend_python("-m", "bandit", "--exit-zero", "-r", tmp_path / TOP).stdout
    )


def test_qt_reads_a_chinese_translation_of_every_string(plugin_zip, tmp_path):
    def blanks(text):
        return sorted((name, spec) for _, name, spec, _ in string.Formatter().parse(text) if name)

    translator = QTranslator()
    assert translator.load(zipfile.ZipFile(plugin_zip).extract(f"{TOP}/i18n/zh_Hans.qm", tmp_path))
    chinese = translations.read_ts(settings.PLUGIN_FOLDER / "i18n" / "zh_Hans.ts")

    assert sorted(chinese) == translations.source_strings(), (
        "run scripts/translations.py, and fill in the gaps"
    )
    for source, text in chinese.items():
        assert translator.translate(translation.CONTEXT, source.encode()) == text
        assert blanks(source) == blanks(text)
