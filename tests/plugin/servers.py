"""Servers on loopback: a tile service, a package index and proxies."""

import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from qgis.core import QgsNetworkAccessManager, QgsSettings


@contextmanager
def serving(answer, certificate=None):
    """Yields the server's URL. `answer(path, headers)` gives (content type, body), None for 404, or a URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self.path, self.headers)
            is_moved = isinstance(reply, str)
            kind, body = reply if reply and not is_moved else ("text/plain", b"")
            with suppress(OSError):  # A cancelled client has gone.
                self.send_response(302 if is_moved else 200 if reply else 404)
                if is_moved:
                    self.send_header("Location", reply)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def socks_proxy():
    """SOCKS 5 for one web request to a port on loopback. Yields its own port, and a list of that one."""
    connections = []

    def relay():
        with listener.accept()[0] as client:
            client.recv(256)
            client.sendall(b"\5\0")  # No login is needed.
            connections.append(int.from_bytes(client.recv(256)[-2:], "big"))
            with socket.create_connection(("127.0.0.1", connections[0])) as site:
                client.sendall(b"\5\0\0\1" + bytes(6))
                site.sendall(client.recv(65536))
                while chunk := site.recv(65536):
                    client.sendall(chunk)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield listener.getsockname()[1], connections


@contextmanager
def proxy_in_options(**values):
    """A proxy on loopback, as if the user had set it in Settings > Options > Network."""
    options = QgsSettings()
    for key, value in {"Enabled": True, "Host": "127.0.0.1", **values}.items():
        options.setValue(f"proxy/proxy{key}", value)
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
    try:
        yield
    finally:
        options.remove("proxy")
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
