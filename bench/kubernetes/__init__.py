"""The operator and the injected sidecar, timed on a throw-away cluster."""
