"""The `judgeforge` command: it parses, calls the library and prints."""
