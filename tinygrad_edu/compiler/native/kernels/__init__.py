"""The kinds of native function that a program is made of. Each is a description that can write its code."""
