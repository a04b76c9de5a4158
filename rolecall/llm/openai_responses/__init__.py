"""The client for OpenAI's Responses API."""

from rolecall.llm.openai_responses.client import OpenAIResponses

__all__ = ["OpenAIResponses"]
