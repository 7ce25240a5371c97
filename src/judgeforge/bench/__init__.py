"""`bench`: several judges on one split, as a table for a paper."""
