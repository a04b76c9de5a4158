"""What a role remembers from run to run."""

from rolecall.memory.long_term import LongTermMemory

__all__ = ["LongTermMemory"]
