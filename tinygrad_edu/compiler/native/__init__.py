"""The back end: fuse, plan, write LLVM, and run."""
