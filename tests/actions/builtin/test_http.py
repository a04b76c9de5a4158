"""The replies here are written from each service's documentation, not recorded."""

import json
from pathlib import Path

import pytest

from rolecall.actions.builtin import make_search_wiki, make_weather, make_web_search, web_search
from rolecall.errors import ConfigError, RolecallError, ToolError

pytestmark = pytest.mark.anyio

HIT = {"url": "https://a.example/", "title": "A", "content": "About a."}
FOUND = [{"source": "https://a.example/", "title": "A", "text": "About a."}]
FORECAST = {
    "current": {"time": "2025-06-01T14:00", "interval": 900, "temperature_2m": 25.0, "weather_code": 2},
    "daily": {
        "time": ["2025-06-01"],
        "weather_code": [63],
        "temperature_2m_max": [28.1],
        "precipitation_sum": [None],
    },
}


async def test_wiki_articles_come_best_first_in_the_language_of_the_query(site):
    pages = [
        {"title": "北京大学", "index": 2},
        {"title": "北京市", "index": 1, "extract": "首都。", "fullurl": "https://wiki.example/1"},
    ]
    snippets = [{"title": "北京大学", "snippet": '<span class="searchmatch">北京</span>的&quot;大学'}]
    site.on("/zh/api.php", {"query": {"pages": pages, "search": snippets}})
    site.on("/de/api.php", {"batchcomplete": True})
    search = make_search_wiki(base_url=site.url + "/{language}/api.php")
    assert await search("北京&a=b") == [
        {"source": "https://wiki.example/1", "title": "北京市", "text": "首都。"},
        {"source": "北京大学", "title": "北京大学", "text": '北京的"大学'},
    ]
    assert site.requests[0].query["gsrsearch"] == "北京&a=b"
    assert site.requests[0].headers["user-agent"].startswith("rolecall")
    assert await search("Nichts", language="de") == []
    with pytest.raises(ToolError, match="not a language code"):
        await search("x", language="a.example/")


async def test_a_wiki_is_told_how_to_contact_the_operator(site, monkeypatch):
    url = site.on("/api.php", {}, status=429, retry_after="30")
    with pytest.raises(ToolError, match=r"sets MEDIAWIKI_CONTACT.*again in 30 s"):
        await make_search_wiki(base_url=url)("x")
    monkeypatch.setenv("MEDIAWIKI_CONTACT", "me@a.example")
    for contact in (None, "https://a.example/bot"):
        with pytest.raises(ToolError, match=r"\(HTTP 429\)\. Try again"):
            await make_search_wiki(base_url=url, contact=contact)("x")
    told = [request.headers["user-agent"].partition(" ")[2] for request in site.requests]
    assert told == ["(LLM agent framework)", "(me@a.example)", "(https://a.example/bot)"]
    for wrong in ("Ann", "李@a.example", "me@a.example\nX: y"):
        with pytest.raises(ConfigError, match="email address or a URL"):
            make_search_wiki(contact=wrong)


@pytest.mark.parametrize(("given", "zero"), [("latitude", "longitude"), ("longitude", "latitude")])
async def test_a_coordinate_that_the_geocoder_leaves_out_is_zero(site, given, zero):
    site.on("/v1/search", {"results": [{"name": "Meridian", given: 51.5}]})
    site.on("/v1/forecast", FORECAST)
    assert (await make_weather(base_url=site.url)("Meridian"))["location"] == "Meridian"
    assert [float(site.requests[-1].query[key]) for key in (given, zero)] == [51.5, 0]


async def test_a_wiki_error_sent_with_status_200_is_an_error(site):
    url = site.on("/api.php", {"error": {"code": "readapidenied", "info": "You need read permission."}})
    with pytest.raises(ToolError, match="read permission"):
        await make_search_wiki(base_url=url)("x")


async def test_the_weather_is_for_the_place_in_the_region_named(site):
    paris = {"name": "Paris", "latitude": 48.9, "longitude": 2.3, "country": "France"}
    texas = {"name": "Paris", "latitude": 33.7, "longitude": -95.6, "admin1": "Texas", "country_code": "US"}
    site.on("/v1/search", {"results": [paris, texas]})
    site.on("/v1/forecast", FORECAST)
    weather = make_weather(base_url=site.url)
    assert await weather("Paris, Texas, USA", days=1) == {
        "location": "Paris, Texas",
        "local_time": "2025-06-01T14:00",
        "conditions": "partly cloudy",
        "temperature_c": 25.0,
        "forecast": [{"date": "2025-06-01", "conditions": "rain", "max_c": 28.1}],
    }
    assert site.requests[-1].query["latitude"] == "33.7"
    assert "may be the wrong place" in (await weather("Paris, Peru"))["note"]


async def test_an_unknown_place_and_bad_coordinates_are_explained(site):
    site.on("/v1/search", {"generationtime_ms": 0.1})
    site.on("/v1/forecast", {"error": True, "reason": "Latitude must be in range"}, status=400)
    weather = make_weather(base_url=site.url)
    with pytest.raises(ToolError, match='No place is called "某地"'):
        await weather("某地")
    assert [request.query["name"] for request in site.requests] == ["某地", "某地市"]
    with pytest.raises(ToolError, match="Latitude must be"):
        await weather("99, 10")


async def test_searxng_is_set_up_by_a_dotenv_file(site):
    with pytest.raises(ToolError, match=r"SEARXNG_URL.*TAVILY_API_KEY"):
        await web_search("a")
    Path(".env").write_text(f"SEARXNG_URL={site.url}/")
    site.on(
        "/search", {"results": [{"url": None}, *[HIT] * 9], "unresponsive_engines": [["bing", "timeout"]]}
    )
    assert await web_search("!!g a") == FOUND * 5
    assert site.requests[0].query == {"q": "g a", "format": "json"}


async def test_tavily_gets_the_key_and_no_error_shows_it(site):
    site.on("/search", {"results": [HIT]})
    site.on("/search", {"detail": {"error": "Bad key tvly-secret"}}, status=401)
    search = make_web_search(base_url=site.url, api_key="tvly-secret")
    assert await search("a") == FOUND
    assert site.requests[0].headers["authorization"] == "Bearer tvly-secret"
    assert json.loads(site.requests[0].body) == {"query": "a", "max_results": 5}
    for broken in (search, make_web_search(base_url=site.url, api_key="tvly-secret\nx")):
        with pytest.raises(ToolError, match="key") as caught:
            await broken("a")
        assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("reply", "message", "final"),
    [
        ({"status": 403}, "search.formats", True),
        ({"status": 429, "retry_after": "60"}, "Try again in 60 s", True),
        ({"status": 429}, "limiting the rate", False),
        ({"status": 502, "content": "<html>"}, "HTTP 502", False),
        ({"content": "<html>"}, "Check the URL", True),
        ({"content": {"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}}, "bing: CAPTCHA", False),
    ],
)
async def test_only_failures_that_may_pass_are_left_to_be_retried(site, reply, message, final):
    with pytest.raises(RolecallError, match=message) as caught:
        await make_web_search(base_url=site.on("/search", **reply))("a")
    assert isinstance(caught.value, ToolError) == final


async def test_a_passing_rate_limit_is_retried_in_a_run(site):
    site.on("/search", status=429, retry_after="0")
    site.on("/search", {"results": [HIT]})
    assert await make_web_search(base_url=site.url).run(query="a") == FOUND
    assert len(site.requests) == 2
