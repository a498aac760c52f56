"""The environment variables of every process that the plugin starts."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

from rs_detector_plugin import settings

# QGIS's launchers point these at QGIS's own Python, GDAL, PROJ and Qt, which break the backend's wheels.
# A user's uv settings could move the install or turn TLS checks off.
_DROPPED_PREFIXES = ("PYTHON", "DYLD_", "QT_", "UV_", "__PYVENV")
_DROPPED = {
    "CONDA_PREFIX",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "GDAL_PYTHON_DRIVER_PATH",
    "GEOTIFF_CSV",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "MPLBACKEND",
    "PROJ_DATA",
    "PROJ_LIB",
    "VIRTUAL_ENV",
}
_CERTIFICATES = {"CURL_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"}


def _is_qgis_own(name: str, value: str) -> bool:
    if name in _CERTIFICATES:
        # OSGeo4W names its own authorities, which would hide Windows's and a company's. A user's own stay.
        root = os.environ.get("OSGEO4W_ROOT")
        return bool(root and Path(root).resolve() in Path(value).resolve().parents)
    return name in _DROPPED or name.startswith(_DROPPED_PREFIXES)


def child_environment() -> dict[str, str]:
    """QGIS's environment less what is QGIS's own, with the proxy that is set in QGIS's options."""
    kept = {name: value for name, value in os.environ.items() if not _is_qgis_own(name.upper(), value)}
    proxy = proxy_variables()
    return {**{name: value for name, value in kept.items() if name.lower() not in proxy}, **proxy}


def proxy_variables() -> dict[str, str]:
    """The proxy that is set in QGIS's options, if any."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if not proxy.hostName() or proxy.type() == QNetworkProxy.ProxyType.DefaultProxy:
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    url = f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"
    direct = (urlsplit(entry).hostname or entry for entry in manager.noProxyList() if entry)
    return {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(direct)}


def certificate_variables() -> dict[str, str]:
    """Where QGIS has been given private authorities, point a download at all that QGIS trusts."""
    manager = QgsApplication.authManager()
    if not manager.databaseCAs() and not manager.extraFileCAs():
        return {}
    bundle = settings.data_folder() / "authorities.pem"
    bundle.parent.mkdir(parents=True, exist_ok=True)
    bundle.write_bytes(bytes(manager.trustedCaCertsPemText()))
    return {"SSL_CERT_FILE": str(bundle)}


def backend_variables() -> dict[str, str]:
    """What the backend gets beyond `child_environment`."""
    folders = {
        "RS_DETECTOR_MODELS": settings.models_folder(),
        "RS_DETECTOR_CACHE": settings.data_folder() / "cache",
    }
    return {**certificate_variables(), **{name: str(folder) for name, folder in folders.items()}}
