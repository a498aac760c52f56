"""Running a scenario in the real QGIS desktop, in a new profile, with the plugin installed from its zip."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_LIMIT_S = 1500
# QGIS stays off the network, and asks no questions of its own.
_SETTINGS = """
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
NewsFeed\\httpfeedqgisorg\\disabled=true
[app]
askToSaveMemoryLayers=false
news-feed\\items\\httpsfeedqgisorg\\disabled=true
plugin_installer\\checkOnStart=false
[plugin-manager]
automatically-check-for-updates=false
[fonts]
downloadMissingFonts=false
[qgis]
checkVersion=false
showTips=false
[locale]
overrideFlag=true
userLocale={locale}
"""


def checkout_free_environment():
    """So that the plugin can come only from its zip."""
    paths = [
        path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and Path(path) != ROOT
    ]
    kept = {name: value for name, value in os.environ.items() if name != "QGIS_CUSTOM_CONFIG_PATH"}
    return {**kept, "PYTHONPATH": os.pathsep.join(paths)}


def play(scenario, folder, plugin_zip, locale="en_US", own_python=True, **arguments):
    """Run `scenarios/<scenario>.py` and return what it returns. Its screenshots land in `folder`."""
    settings = folder / "profiles" / "default" / "QGIS" / "QGIS3.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text(_SETTINGS.format(locale=locale))
    (folder / "code").mkdir()
    (folder / "code" / "tests").symlink_to(ROOT / "tests")
    order = {"scenario": scenario, "folder": str(folder), "zip": str(plugin_zip), "arguments": arguments}
    script = folder / "start.py"
    script.write_text(
        f"import sys\nsys.path.append({str(folder / 'code')!a})\n"
        f"from tests.plugin.scenarios.stage import begin\nbegin({json.dumps(order, default=str)!a})\n"
    )
    variables = {**checkout_free_environment(), "LANG": "C.UTF-8"}
    if not own_python:
        del variables["RS_DETECTOR_PYTHON"]
    command = ["qgis", "--nologo", "--noversioncheck", "--profiles-path", folder, "--code", script]
    with (folder / "qgis.log").open("w") as log:
        status = subprocess.run(
            command, cwd=folder, env=variables, stdout=log, stderr=log, timeout=_LIMIT_S
        ).returncode
    outcome = json.loads((folder / "outcome.json").read_text()) if (folder / "outcome.json").exists() else {}
    assert "result" in outcome and status == 0, (
        f"QGIS ended with {status}.\n{outcome.get('error', '')}\n{(folder / 'qgis.log').read_text()[-3000:]}"
    )
    return outcome["result"]
