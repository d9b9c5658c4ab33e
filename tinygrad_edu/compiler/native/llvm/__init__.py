"""Writing LLVM's language, and turning it into machine code."""
