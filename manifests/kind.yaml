# kind create cluster --config manifests/kind.yaml
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: advisor-gate
nodes:
  - role: control-plane
