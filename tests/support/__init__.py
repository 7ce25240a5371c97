"""What several test modules need: small models, servers, and rows."""
