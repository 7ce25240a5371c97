"""Scoring files, and measuring a judge against people."""
