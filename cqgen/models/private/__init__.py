"""What relies on a library's private names. Each module has a test that fails when the library changes."""
