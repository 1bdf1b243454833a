"""An OAuth token endpoint on loopback, for the client credentials grant."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

from tests.support.secured_kafka import PASSWORD, USER, token


class TokenEndpoint(HTTPServer):
    """Takes the client's secret in the `header` or in the `form`. `body` replaces a good answer."""

    def __init__(self, secret_in="header", lifetime=3600, body=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret_in, self.lifetime, self.body = secret_in, lifetime, body
        self.granted = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}/token"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        given = {
            "header": base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode(),
            "form": f"{form.get('client_id')}:{form.get('client_secret')}",
        }[server.secret_in]
        if given == f"{USER}:{PASSWORD}" and form["grant_type"] == "client_credentials":
            server.granted.append(form)
            status, answer = 200, {"access_token": token(), "expires_in": server.lifetime}
        else:
            status, answer = 401, {"error": "invalid_client", "error_description": f"not {given}"}
        body = server.body or json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
