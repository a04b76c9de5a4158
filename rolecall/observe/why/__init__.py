"""Why a role did or did not act, in plain words. It reads only events, so it serves stored runs too.

Each reason must follow from the events. Where they leave a cause open, the words do too.
"""

from rolecall.observe.why.record import no_such_role, recipients, role_names
from rolecall.observe.why.report import explain

__all__ = ["explain", "no_such_role", "recipients", "role_names"]
