"""Stage 6: run compiled code against the caller's arrays and the model's state."""
