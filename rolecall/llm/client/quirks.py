"""What a model's server does not take, as learned from its errors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rolecall.llm.client.values import dump_json

Params = dict[str, Any]
RequestKind = tuple[bool, bool, bool]  # whether it has tools, has an output schema, and streams
# Flags that last for one call, and are not remembered for the next.
_THIS_CALL = frozenset({"bad_schema", "no_cap", "skip_stop", "stale_reasoning", "no_thinking"})


class Attempt(NamedTuple):
    """One request as it is sent. `cap` is its limit on the reply, and `format` its JSON mode."""

    params: Params
    kind: RequestKind
    left_out: frozenset[str]
    cap: int | None
    format: str | None


@dataclass(frozen=True)
class Quirks:
    """The changes that a server needs made to requests.

    `most_tokens` is the largest `max_tokens` that it takes, and `room` the largest in this call. One of
    `omit_cap_from` or more is more than the model can write, so it is not sent. `refused` holds
    parameters, each with the value and the kind of request in which it was refused: in another it may be fine.
    """

    flags: frozenset[str] = frozenset()
    most_tokens: int | None = None
    omit_cap_from: int | None = None
    refused: frozenset[tuple[str, str, RequestKind]] = frozenset()
    room: int | None = None

    def plus(self, flag: str) -> Quirks:
        return replace(self, flags=self.flags | {flag})

    def without_parameter(self, name: str, attempt: Attempt) -> Quirks:
        return replace(self, refused=self.refused | {(name, dump_json(attempt.params[name]), attempt.kind)})

    def to_leave_out(self, params: Params, kind: RequestKind) -> frozenset[str]:
        return frozenset(
            name
            for name, value, refused_in in self.refused
            if refused_in == kind and name in params and dump_json(params[name]) == value
        )

    def learn(self, other: Quirks) -> Quirks:
        """These quirks and those of `other`, without what lasts for one call."""
        return Quirks(
            (self.flags | other.flags) - _THIS_CALL,
            least(self.most_tokens, other.most_tokens),
            least(self.omit_cap_from, other.omit_cap_from),
            self.refused | other.refused,
        )

    def cap(self, *wanted: int | None) -> int | None:
        """The limit to put on the reply, if any."""
        cap = least(*wanted, self.most_tokens, self.room)
        if cap is None or "no_cap" in self.flags or (self.omit_cap_from and cap >= self.omit_cap_from):
            return None
        return max(cap, 1)

    def json_mode(self, schema: Mapping[str, Any] | None) -> str | None:
        """The kind of JSON mode to ask for."""
        if schema is None or "no_json_mode" in self.flags:
            return None
        if not self.flags & {"no_json_schema", "bad_schema"}:
            return "json_schema"
        # json_object would force an object on a reply that must be a list or a number.
        return "json_object" if schema.get("type") == "object" else None


def least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
