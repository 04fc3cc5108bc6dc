apiVersion: v2
name: advisor-gate
description: A quality gate for AI agents. Label a pod, and a stronger model reviews its agent's final turn.
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars, webhook match conditions and ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
keywords: [agents, llm, operator, sidecar]
