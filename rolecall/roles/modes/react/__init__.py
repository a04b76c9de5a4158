"""ReAct: the model chooses each step."""
