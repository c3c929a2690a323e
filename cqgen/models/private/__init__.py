"""Every use of a library's private names, but for TRL's. tests/models/test_private_names.py watches each."""
