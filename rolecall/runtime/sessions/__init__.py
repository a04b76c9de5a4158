"""Sessions: conversations that last, each a series of runs in a journal."""
