"""The viewer's routes, as its page calls them."""

import json
import time

import httpx2


class Client:
    run_id = "one"

    def __init__(self, url):
        self.base, self.token = url.split("/?token=")
        self.http = httpx2.Client(trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0))

    def send(self, path, body=None, headers=None, **query):
        headers = {"x-token": self.token} | (headers or {})
        method = "GET" if body is None else "POST"
        return self.http.request(method, self.base + path, params=query, content=body, headers=headers)

    def run(self, start=0):
        response = self.send("/api/run", id=self.run_id, start=start)
        return response.json() if response.status_code == 200 else {}

    def answer(self, question, **answer):
        return self.send("/api/answer", json.dumps(answer), id=self.run_id, question=question)

    def until(self, holds):
        deadline = time.monotonic() + 60
        while not holds(data := self.run()):
            assert time.monotonic() < deadline, data
            time.sleep(0.02)
        return data
