"""`weather`: Open-Meteo's geocoding and forecast APIs."""

from __future__ import annotations

import re
from typing import Any

from pydantic import BaseModel

from rolecall.actions.builtin.http import RETRIES, call, required
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ToolError
from rolecall.settings import setting

# Open-Meteo's variables, and our names for them, which carry its default units.
_NOW = {
    "weather_code": "conditions",
    "temperature_2m": "temperature_c",
    "apparent_temperature": "feels_like_c",
    "relative_humidity_2m": "humidity_percent",
    "wind_speed_10m": "wind_kmh",
}
_DAILY = {
    "weather_code": "conditions",
    "temperature_2m_min": "min_c",
    "temperature_2m_max": "max_c",
    "precipitation_sum": "precipitation_mm",
    "precipitation_probability_max": "precipitation_percent",
}
_WMO_CODES = {
    0: "clear",
    1: "mainly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "freezing fog",
    51: "light drizzle",
    53: "drizzle",
    55: "dense drizzle",
    56: "light freezing drizzle",
    57: "dense freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light showers",
    81: "showers",
    82: "violent showers",
    85: "light snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with light hail",
    99: "thunderstorm with heavy hail",
}
_COUNTRY_CODES = {"usa": "us", "uk": "gb", "uae": "ae"}


class _Place(BaseModel):
    name: str
    latitude: float = 0  # The geocoder writes proto3 JSON, which leaves out a zero.
    longitude: float = 0
    admin1: str = ""
    admin2: str = ""
    country: str = ""
    country_code: str = ""

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(filter(None, (self.name, self.admin1, self.country))))

    def is_in(self, region: str) -> bool:
        names = (self.admin1, self.admin2, self.country)
        return _COUNTRY_CODES.get(region, region) == self.country_code.lower() or any(
            name.casefold().startswith(region) for name in names
        )


class _Places(BaseModel):
    results: list[_Place] = []  # Left out when nothing matches.


class _Forecast(BaseModel):
    current: dict[str, Any]
    daily: dict[str, list[Any]] = {}


def make_weather(
    *, base_url: str | None = None, geocoding_url: str | None = None, timeout: float = 15
) -> Tool:
    """Make a `weather` tool, which asks Open-Meteo.

    `base_url` is a server of your own. Place names are looked up there too, unless there is a `geocoding_url`.
    """

    @tool(idempotent=True, retries=RETRIES)
    async def weather(location: str, days: int = 3) -> dict[str, Any]:
        """The weather now and in the coming days, in Celsius.

        Args:
            location: A city, "city, country", or "latitude, longitude".
            days: Days of forecast, from 1 (today) to 16.
        """
        if not 1 <= days <= 16:
            raise ToolError(f"days must be from 1 to 16, not {days}.")
        base = base_url or setting("OPEN_METEO_URL")
        names = geocoding_url or setting("OPEN_METEO_GEOCODING_URL") or base
        names = _endpoint(names or "https://geocoding-api.open-meteo.com", "search")
        place, note = await _locate(required(location), names, timeout)
        params: dict[str, str | float] = {"latitude": place.latitude, "longitude": place.longitude}
        params |= {"current": ",".join(_NOW), "daily": ",".join(_DAILY)}
        params |= {"timezone": "auto", "forecast_days": days}
        url = _endpoint(base or "https://api.open-meteo.com", "forecast")
        reply = await call("Open-Meteo", url, _Forecast, params=params, timeout=timeout)
        rows = [dict(zip(reply.daily, row, strict=True)) for row in zip(*reply.daily.values(), strict=False)]
        return {
            "location": str(place),
            **({"note": note} if note else {}),
            **_renamed(reply.current, {"time": "local_time"} | _NOW),
            "forecast": [_renamed(row, {"time": "date"} | _DAILY) for row in rows],
        }

    return weather


def _endpoint(base: str, name: str) -> str:
    return f"{base.rstrip('/').removesuffix(f'/{name}').removesuffix('/v1')}/v1/{name}"


async def _locate(location: str, url: str, timeout: float) -> tuple[_Place, str]:
    """The place, and a note if it may not be the one meant."""
    name, *regions = [part.strip() for part in re.split("[,，]", location)]
    if len(regions) == 1 and all(re.fullmatch(r"-?\d{1,3}(\.\d+)?", part) for part in (name, *regions)):
        return _Place(name=location, latitude=float(name), longitude=float(regions[0])), ""
    language = "zh" if re.search("[一-鿿]", name) else "en"
    places: list[_Place] = []
    # A name of two characters must match exactly, and a Chinese city is listed with or without 市.
    other = name.removesuffix("市") if name.endswith("市") else f"{name}市"
    for spelling in (name, other) if language == "zh" else (name,):
        params = {"name": spelling, "count": "20", "language": language}
        if places := (await call("Open-Meteo", url, _Places, params=params, timeout=timeout)).results:
            break
    if not places:
        raise ToolError(f'No place is called "{name}". Try its English name, or "latitude, longitude".')
    matched = [sum(place.is_in(region.casefold()) for region in regions) for place in places]
    best = places[matched.index(max(matched))]
    if max(matched) == len(regions):
        return best, ""
    others = "; ".join(map(str, places[:5]))
    return best, f'No match for all of "{location}", so this may be the wrong place. Found: {others}.'


def _renamed(values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    renamed = {ours: values[theirs] for theirs, ours in names.items() if values.get(theirs) is not None}
    if "conditions" in renamed:
        renamed["conditions"] = _WMO_CODES.get(renamed["conditions"], f"WMO code {renamed['conditions']}")
    return renamed


weather = make_weather()
"""A tool that gives a place's weather and forecast, from Open-Meteo."""
