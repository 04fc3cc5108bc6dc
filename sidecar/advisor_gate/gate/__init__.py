"""The gate's decisions: plain functions with no I/O and no wire format."""
