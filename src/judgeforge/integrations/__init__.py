"""A judge inside other libraries' evaluations. Each module imports its own library."""
