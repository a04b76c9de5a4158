"""Ready-made hooks: redact by pattern, and block by a function or by a model's verdict."""

from rolecall.guardrails.block import Block, BlockByModel
from rolecall.guardrails.redact import Redact

__all__ = ["Block", "BlockByModel", "Redact"]
