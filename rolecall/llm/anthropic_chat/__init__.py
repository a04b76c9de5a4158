"""The client for Anthropic's Messages API."""

from rolecall.llm.anthropic_chat.client import AnthropicChat

__all__ = ["AnthropicChat"]
