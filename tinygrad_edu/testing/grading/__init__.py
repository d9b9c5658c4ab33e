"""Marking homework. In the order of events:

answer_key  draws inputs, and measures the reference's outputs and gradients there, once for the whole class
supervisor  starts a `worker` process for each submission, and stops it at its limits
worker      loads the `submission` and runs the `trials`. It never sees the right answers
marking     compares, and `mistakes` guesses what went wrong
report      writes the gradebook, and the `pages` of feedback
"""
