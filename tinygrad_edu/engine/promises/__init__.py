"""What `tg.Value` promises beyond the core, one promise a file. `value.py` and `backward.py` join them."""
