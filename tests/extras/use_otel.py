import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from clerk import rolecall

exported = []


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        exported.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()


collector = HTTPServer(("127.0.0.1", 0), Collector)
threading.Thread(target=collector.serve_forever, daemon=True).start()
os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
rolecall("run", "clerk.py:clerk", "How much?", "--otel")
assert b"invoke_agent Clerk" in b"".join(exported)
