"""The server's side of each provider's API, for `FakeServer`.

Each file has `request`, which gives a body as the fields of a `ModelRequest`, and `reply` and `events`,
which write a `ModelResponse` whole and as a stream.
"""
