"""A quality gate between an AI agent and its model."""
