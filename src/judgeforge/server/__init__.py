"""`serve`: a judge over HTTP."""
