"""The `sitecustomize` of the backend's environment on Windows. Set-up copies it. QGIS never imports it."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    # OSGeo4W keeps SQLite and OpenSSL in its bin folder. Its sitecustomize says so, but no venv runs that.
    base = Path(sys.base_prefix)
    if base.parent.name.lower() == "apps" and (base.parents[1] / "bin").is_dir():
        os.add_dll_directory(str(base.parents[1] / "bin"))

    # ONNX Runtime and PyTorch need Visual C++ 14.40. Windows may have no runtime, and OSGeo4W's is older.
    # The first DLL of a name serves the whole process, so those of the package msvc-runtime are loaded now.
    import ctypes

    os.add_dll_directory(sys.prefix)
    for library in sorted(Path(sys.prefix).glob("msvcp140*.dll")):
        ctypes.WinDLL(str(library))
