import httpx2
from clerk import left_running, rolecall

rolecall("run", "clerk.py:clerk", "How much?")
with left_running("view") as lines:
    url = httpx2.URL(next(line for line in lines if line.startswith("http")).strip())
    assert "function runScreen" in httpx2.get(url).text
    runs = httpx2.get(url.join("api/search"), headers={"x-token": url.params["token"]})
    assert "How much?" in runs.text
