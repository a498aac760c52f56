"""Translating the plugin's strings. `scripts/translations.py` collects every literal given to `tr`."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsSettings
from qgis.PyQt.QtCore import QCoreApplication, QLocale, QTranslator

CONTEXT = "RSDetector"


def tr(text: str) -> str:
    return QCoreApplication.translate(CONTEXT, text)


def install_translator() -> QTranslator | None:
    """Load the translation for QGIS's language, if there is one."""
    settings = QgsSettings()
    overridden = settings.value("locale/overrideFlag", False, type=bool)
    locale = QLocale(settings.value("locale/userLocale", "", type=str)) if overridden else QLocale.system()
    simplified = locale.script() == QLocale.Script.SimplifiedChineseScript
    translator = QTranslator()
    if not translator.load("zh_Hans" if simplified else locale.name(), str(Path(__file__).parent / "i18n")):
        return None
    QCoreApplication.installTranslator(translator)
    return translator
