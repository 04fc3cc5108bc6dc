from tests.state.stores import clock, connect

__all__ = ["clock", "connect"]
