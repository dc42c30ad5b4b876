"""An HTTP server on loopback, for the fake GitHub and the fake Hub."""

import json
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    verb: str
    path: str
    query: dict
    headers: object
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


@dataclass
class Reply:
    status: int = 200
    body: object = None  # bytes, or anything that JSON holds
    headers: dict = field(default_factory=dict)
    seconds_a_byte: float = 0  # the body trickles


def _tls(certificate):
    key = certificate.with_suffix(".key")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


class Server:
    """A subclass answers each request. With None for an answer, the connection is dropped."""

    def __init__(self, certificate=None):
        """With a path for `certificate`, it writes one there and speaks TLS."""
        self.requests = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle_any(self):
                url, data = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
                request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, data)
                outer.requests.append(request)
                if (reply := outer.answer(request)) is None:
                    self.close_connection = True
                    return
                body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                    self.send_header(name, str(value))
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                if self.command != "HEAD":
                    self.send_body(body, reply.seconds_a_byte)

            def send_body(self, body, seconds_a_byte):
                for piece in (body[at : at + 1] for at in range(len(body))) if seconds_a_byte else [body]:
                    time.sleep(seconds_a_byte)
                    self.wfile.write(piece)

            do_GET = do_HEAD = do_POST = do_PATCH = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a killed client is part of some tests
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}"
        if certificate:
            self._server.socket = _tls(certificate).wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
