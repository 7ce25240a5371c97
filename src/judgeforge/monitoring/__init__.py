"""`monitor`: a judge that watches a live log."""
