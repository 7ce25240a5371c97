"""Agents' trajectories: their tool calls by rule, and the rest by a judge."""

from judgeforge.agents.calls import Correctness, tool_correctness

__all__ = ["Correctness", "tool_correctness"]
