"""The installer, with the real uv and tiny packages. test_desktop.py installs the real backend."""

import base64
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile

import pytest
from qgis.core import QgsApplication, QgsAuthCertUtils
from qgis.PyQt.QtWidgets import QApplication

from rs_detector_plugin import settings
from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.gui.setup_dialog import SetupDialog
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.process import output_of
from rs_detector_plugin.setup import installer, interpreter, pythons, torch_build
from rs_detector_plugin.setup.diagnostics import diagnostics
from rs_detector_plugin.setup.installation import Installation, Status
from rs_detector_plugin.setup.uv import Uv
from rs_detector_plugin.setup.uv_wheel import obtain_uv, pinned_wheel
from tests.plugin.programs import script
from tests.plugin.scenes import ROOT, backend_python
from tests.plugin.servers import proxy_in_options, serving
from tests.plugin.waiting import wait_until

PINS = Installation.of_profile().pins
TOY_BACKEND = {
    "__init__.py": "",
    "modelfile/session.py": "",
    "detect.py": "import json, pixels\n"
    'print(json.dumps({"event": "plan", "device": "pixels " + pixels.VERSION}))',
    "networks/devices.py": "import torch\nchoose_device = reduced_precision = str\n"
    'describe_device = lambda *_: "torch " + torch.VERSION',
}


def write_wheel(folder, name, version):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for member, text in {**files, f"{info}/RECORD": "".join(f"{member},,\n" for member in files)}.items():
            wheel.writestr(member, text)


@pytest.fixture(scope="session")
def uv_wheel():
    name, _ = pinned_wheel(PINS, sys.platform, os.uname().machine)
    folder = ROOT / ".qgis" / "wheels"
    if not (folder / name).exists():
        platform = name.removesuffix(".whl").split("-")[-1].split(".")[0]
        wanted = ["--only-binary", ":all:", "--platform", platform, f"uv=={name.split('-')[1]}"]
        backend_python("-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder, *wanted)
    return folder / name


@pytest.fixture
def shelves(tmp_path, uv_wheel):
    """The wheels of two indexes: `simple`, for PyPI, and `cpu`, for PyTorch's.

    The upgrade's version is longer, for Python keeps a .pyc whose source has the same size and second.
    """
    folder = tmp_path / "mes paquets é"
    for name, version in [
        ("pixels", "10.0"),
        *((name, "1.0") for name in ("pixels", "timm", "torch")),
    ]:
        write_wheel(folder / "simple", name, version)
    write_wheel(folder / "cpu", "torch", "1.0+cpu")
    (folder / "simple" / uv_wheel.name).symlink_to(uv_wheel)
    return folder


def index_of(shelves):
    def answer(path, _):
        shelf, name = path.replace("%2B", "+").strip("/").split("/")[-2:]
        if (shelves / shelf / name).is_file():
            return "application/zip", (shelves / shelf / name).read_bytes()
        links = [
            f'<a href="../{wheel.name}">{wheel.name}</a>' for wheel in (shelves / shelf).glob(f"{name}-*")
        ]
        return ("text/html", "\n".join(links).encode()) if links else None

    return answer


@pytest.fixture
def index(shelves):
    with serving(index_of(shelves)) as url:
        settings.INDEX.set(f"{url}/simple")
        settings.TORCH_INDEX.set(url)
        yield url


@pytest.fixture
def installation(tmp_path, monkeypatch):
    home = tmp_path / "Zoë O'Brien 的家"
    toy = Installation(home / "profile", home / "plugin" / "backend", home / "plugin" / "pins")
    for name, text in TOY_BACKEND.items():
        (toy.source / name).parent.mkdir(parents=True, exist_ok=True)
        (toy.source / name).write_text(text)
    shutil.copytree(PINS, toy.pins)
    for name, text in (
        ("detect", "pixels==1.0"),
        ("train", "timm==1.0"),
        ("torch", "torch==1.0"),
    ):
        (toy.pins / f"{name}.txt").write_text(text)
    monkeypatch.delenv("RS_DETECTOR_PYTHON")
    monkeypatch.setattr(Installation, "of_profile", lambda: toy)
    monkeypatch.setattr(torch_build, "find_gpu", lambda _: None)
    return toy


def install(installation, training=False, feedback=None):
    return installer.install(installation, training, feedback or JobFeedback())


def test_installs_detection_first_and_torch_from_its_own_index_later(installation, index):
    assert installation.status() is Status.MISSING
    assert "pixels 1.0" in install(installation)
    assert (installation.status(), installation.status(training=True)) == (Status.READY, Status.MISSING)
    assert not list(installation.environment.rglob("torch*"))

    assert "Fine-tuning will run on torch 1.0+cpu." in install(installation, training=True)
    assert installation.status(training=True) is Status.READY
    assert not (installation.folder / "cache").exists()


def test_torch_falls_back_to_pypi(installation, index, monkeypatch):
    with serving(lambda *_: None) as gone:
        settings.TORCH_INDEX.set(gone)
    monkeypatch.setattr("rs_detector_plugin.setup.uv.certificate_variables", lambda: {"UV_HTTP_RETRIES": "0"})
    feedback = JobFeedback()

    assert "torch 1.0." in install(installation, True, feedback)
    assert "comes from PyPI" in feedback.warnings[0]


def test_a_folder_of_wheels_needs_no_network(installation, shelves):
    asked = []
    with serving(lambda path, _: asked.append(path)) as url:
        settings.INDEX.set(url)
        settings.TORCH_INDEX.set(url)
        settings.WHEELS.set(str(shelves / "cpu"))
        with pytest.raises(PluginError, match=r"lacks uv-"):
            install(installation)
        settings.WHEELS.set(str(shelves / "simple"))
        (shelves / "simple" / "timm-1.0-py3-none-any.whl").unlink()
        with pytest.raises(PluginError, match=r"(?s)timm.*Add the missing file"):
            install(installation, training=True)
        write_wheel(shelves / "simple", "timm", "1.0")
        assert "torch 1.0." in install(installation, training=True)
    assert not asked


def test_a_mirror_may_redirect_its_downloads(installation, index):
    with serving(lambda path, _: index + path) as mirror:
        settings.INDEX.set(f"{mirror}/simple")
        assert "pixels 1.0" in install(installation)


def test_a_tampered_uv_is_never_run(installation, index, shelves, uv_wheel):
    (shelves / "simple" / uv_wheel.name).unlink()
    (shelves / "simple" / uv_wheel.name).write_bytes(uv_wheel.read_bytes() + b" ")
    with pytest.raises(PluginError, match="checksum"):
        install(installation)


def test_an_interrupted_install_repairs_itself(installation, shelves):
    feedback, released = JobFeedback(), threading.Event()

    def answer(path, headers):
        if "pixels-1.0" in path and not released.is_set():
            feedback.cancel()
            released.wait()
        return index_of(shelves)(path, headers)

    with serving(answer) as url:
        settings.INDEX.set(f"{url}/simple")
        with pytest.raises(Cancelled):
            install(installation, feedback=feedback)
        released.set()
        assert installation.status() is Status.BROKEN
        install(installation)
        assert installation.status() is Status.READY

        installation.python.unlink()  # As when an upgrade of QGIS takes its Python away.
        assert installation.status() is Status.BROKEN
        assert "pixels 1.0" in install(installation)


def test_the_dialog_offers_each_part_with_its_size_and_then_goes_on(installation, index):
    dialog, went_on = SetupDialog(None), []
    for training, size in ((False, "200 MB"), (True, "300 MB")):
        dialog.require(training, lambda training=training: went_on.append(training))
        wait_until(lambda size=size: f"Download: about {size}" in dialog.text.text())
        assert training not in went_on
        dialog.install_button.click()
        wait_until(lambda training=training: training in went_on)
        assert not dialog.isVisible()

    (installation.source / "added.py").touch()
    dialog.require(False, lambda: went_on.append("upgraded with no click"))
    wait_until(lambda: len(went_on) == 3)
    dialog.diagnostics_button.click()
    assert "Backend: READY; training: READY" in QApplication.clipboard().text()


@pytest.mark.slow
def test_a_users_own_python_is_tried_and_its_device_is_shown():
    """On Linux with no GPU, PyPI's CUDA build of torch is a wheel that does not suit the computer."""
    dialog = SetupDialog(None)
    dialog.present(training=True)
    dialog.install_button.click()
    wait_until(lambda: dialog.job_bar.job is None, 600)

    assert re.fullmatch(
        r"Ready\. A test detection ran on CPU.* Fine-tuning will run on .+, b?float\d+\.",
        dialog.outcome.text(),
    )


def test_a_plugin_upgrade_upgrades_the_backend_and_keeps_torch(installation, index):
    install(installation, training=True)
    (installation.pins / "detect.txt").write_text("pixels==10.0")
    (installation.source / "added.py").write_text(
        "import pixels, torch; print(pixels.VERSION, torch.VERSION)"
    )
    assert installation.status() is Status.OUTDATED

    python = interpreter.backend_python(JobFeedback())
    assert output_of([python, "-I", "-m", "backend.added"], JobFeedback()) == "10.0 1.0+cpu"
    assert installation.status(training=True) is Status.READY


@pytest.mark.parametrize("module", ["detect.py", "modelfile/session.py"])
def test_a_backend_that_cannot_detect_or_load_onnxruntime_alone_is_not_ready(installation, index, module):
    (installation.source / module).write_text("import missing_library")
    with pytest.raises(PluginError, match="missing_library"):
        install(installation)
    assert installation.status() is Status.BROKEN


def test_the_qgis_program_and_pythons_that_cannot_start_are_passed_over(
    installation, index, tmp_path, monkeypatch
):
    working = next(pythons.working(JobFeedback()))
    monkeypatch.setattr(sys, "executable", str(script(tmp_path / "qgis", f"touch {tmp_path}/started")))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    script(
        tmp_path / "bin" / f"python3.{sys.version_info.minor}", "echo 'No module named encodings' >&2; exit 1"
    )
    script(tmp_path / "bin" / "python3", "echo 3.9 True")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert not list(pythons.working(JobFeedback()))

    subprocess.run([working, "-I", "-m", "venv", "--without-pip", tmp_path / "no pip"], check=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{tmp_path}/no pip/bin")
    assert next(pythons.working(JobFeedback())).parent == tmp_path / "no pip/bin"
    assert "pixels 1.0" in install(installation)
    assert not (tmp_path / "started").exists()


def test_a_python_that_cannot_make_an_environment_gives_way_to_the_next(
    installation, index, tmp_path, monkeypatch
):
    passes_the_probe = script(tmp_path / "bin" / "python3", "echo 3.12 True")
    candidates = [passes_the_probe, *pythons.candidates()]
    monkeypatch.setattr(pythons, "candidates", lambda: candidates)
    feedback = JobFeedback()

    assert "pixels 1.0" in install(installation, feedback=feedback)
    assert any(line.startswith(f"Passed over {passes_the_probe}") for line in feedback.log)


def test_with_no_python_that_passes_and_no_way_to_download_one_it_says_so(installation, shelves, monkeypatch):
    """uv would be content with QGIS's own Python, which stands for one that our probe has rejected."""
    monkeypatch.setattr(pythons, "candidates", list)
    monkeypatch.setattr("rs_detector_plugin.setup.uv.VERSIONS", ("{}.{}".format(*sys.version_info),))
    settings.WHEELS.set(str(shelves / "simple"))
    with pytest.raises(PluginError, match="no working Python"):
        install(installation)
    assert not installation.python.exists()


def test_a_system_that_a_pin_has_no_wheel_for_is_not_blamed_on_the_connection(installation, index, shelves):
    wheel = shelves / "simple" / "pixels-1.0-py3-none-any.whl"
    wheel.rename(wheel.with_name("pixels-1.0-py3-none-macosx_99_0_arm64.whl"))
    with pytest.raises(PluginError, match=r"(?s)pixels.*not built for this computer") as caught:
        install(installation)
    assert "connection" not in str(caught.value)


@pytest.mark.slow
def test_every_pin_has_a_wheel_for_macos_14(installation, shelves):
    settings.WHEELS.set(str(shelves / "simple"))
    installation.folder.mkdir()
    command = [obtain_uv(installation, JobFeedback()), "pip", "compile", "--no-config", "--system-certs"]
    command += ["--no-cache", "--no-deps", "--only-binary=:all:", "--python-platform=aarch64-apple-darwin"]
    command += ["--python", sys.executable, "--python-version=3.12", "detect.txt", "train.txt", "torch.txt"]
    variables = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "14.0"}
    assert b"rasterio==" in subprocess.check_output(command, cwd=PINS, env=variables)


def test_a_full_disk_is_named(installation, index, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(installer, "DISK_MB", 10**9)
        with pytest.raises(PluginError, match=r"needs about.*MB free"):
            install(installation)

    installation.folder.mkdir(exist_ok=True)
    (installation.folder / "installed.part").symlink_to("/dev/full")
    with pytest.raises(PluginError, match="is full"):
        install(installation)
    assert installation.status() is not Status.READY


def test_the_proxy_in_qgis_options_is_used_and_its_password_is_never_shown(installation, shelves):
    asked, feedback = [], JobFeedback()

    def proxy(path, headers):
        asked.append((path, headers["Proxy-Authorization"]))
        return index_of(shelves)(path, headers)

    with serving(proxy) as url, serving(lambda *_: None) as unreachable:
        port = url.rpartition(":")[2]
        settings.INDEX.set(f"{unreachable}/simple")
        with proxy_in_options(Type="HttpProxy", Port=port, User="me", Password="s3cret@"):
            assert "pixels 1.0" in install(installation, feedback=feedback)
            report = diagnostics(feedback.log)
    assert (f"{unreachable}/simple/pixels/", "Basic " + base64.b64encode(b"me:s3cret@").decode()) in asked
    assert f"***@127.0.0.1:{port}" in report
    assert "s3cret" not in report


def openssl(folder, name, *more):
    new = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem"
    subprocess.run(["openssl", *new.split(), *more], cwd=folder, check=True, capture_output=True)


@pytest.mark.slow
def test_osgeo4ws_authorities_do_not_hide_the_systems(installation, shelves, tmp_path, monkeypatch):
    """The real index stands for a company's proxy, which only the system's authorities vouch for."""
    settings.WHEELS.set(str(shelves / "simple"))
    install(installation)
    settings.WHEELS.set("")
    uv = Uv(installation, JobFeedback())
    (installation.pins / "small.txt").write_text("cycler==0.12.1")
    openssl(tmp_path, "bundle")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "bundle.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "certs"))
    with pytest.raises(PluginError, match="UnknownIssuer"):
        uv.install("small.txt")
    monkeypatch.setenv("OSGEO4W_ROOT", str(tmp_path))
    uv.install("small.txt")


def test_a_private_authority_is_refused_until_qgis_trusts_it(installation, shelves, tmp_path, monkeypatch):
    openssl(tmp_path, "ca")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    openssl(tmp_path, "site", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    manager, (authority,) = (
        QgsApplication.authManager(),
        QgsAuthCertUtils.certsFromFile(str(tmp_path / "ca.pem")),
    )
    monkeypatch.setenv("UV_INSECURE_HOST", "127.0.0.1")

    def rebuild():
        assert manager.rebuildCaCertsCache() and manager.rebuildTrustedCaCertsCache()

    with serving(index_of(shelves), (tmp_path / "site.pem", tmp_path / "site.key")) as url:
        settings.INDEX.set(f"{url}/simple")
        with pytest.raises(PluginError, match=r"(?s)SSL.*private certificate authority"):
            install(installation)
        try:
            assert manager.storeCertAuthority(authority)
            rebuild()
            assert "pixels 1.0" in install(installation)
        finally:
            manager.removeCertAuthority(authority)
            rebuild()
        (installation.pins / "detect.txt").write_text("pixels==10.0")
        with pytest.raises(PluginError, match=r"(?s)UnknownIssuer.*private certificate authority"):
            install(installation)
