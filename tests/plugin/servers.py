"""Web servers on loopback: a tile service, a package index and a proxy."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(answer, certificate=None):
    """`answer(path, headers)` returns (content type, body), or None for 404. Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self.path, self.headers)
            kind, body = reply or ("text/plain", b"")
            with suppress(OSError):  # A cancelled client has gone.
                self.send_response(200 if reply else 404)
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
