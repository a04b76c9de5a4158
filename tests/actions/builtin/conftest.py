import json
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest


@pytest.fixture(autouse=True)
def no_tool_settings(monkeypatch):
    for name in list(os.environ):
        ours = name.startswith(("SEARXNG_", "TAVILY_", "MEDIAWIKI_", "OPEN_METEO_", "FETCH_URL_"))
        if ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = SimpleNamespace(
            path=url.path, query=dict(parse_qsl(url.query)), headers=self.headers, body=body
        )
        self.server.requests.append(request)
        replies = self.server.replies.get(url.path, [(404, {}, b"")])
        status, headers, content = replies.pop(0) if len(replies) > 1 else replies[0]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *args):
        pass


class Site(ThreadingHTTPServer):
    """A loopback server. A path gives its replies in order, and then repeats the last."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = {}, []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def on(self, path, content=b"", status=200, **headers):
        if isinstance(content, dict):
            content = json.dumps(content)
        content = content.encode() if isinstance(content, str) else content
        self.replies.setdefault(path, []).append((status, headers, content))
        return self.url + path


@pytest.fixture
def new_site():
    sites = []

    def start(tls=None):
        sites.append(Site(tls))
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(new_site):
    return new_site()
