"""Stage 1: run a function once, and note what it computes (`tape`) and what it depends on (`watch`)."""
