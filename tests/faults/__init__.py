"""Real gate processes under injected faults (`run`) and under a memory limit (`overload`)."""
