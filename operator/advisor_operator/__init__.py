"""The Kubernetes operator: renders AdvisorRoutes and injects the sidecar."""
