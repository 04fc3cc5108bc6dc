# The real gate between scripted models: no key and no network. Install the operator first.
#
#   kubectl apply -f manifests/demo.yaml
#   kubectl wait job/scripted-agent --for=condition=Complete --timeout=2m
#   kubectl logs job/scripted-agent --all-containers
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scripted-models
spec:
  selector:
    matchLabels: {app: scripted-models}
  template:
    metadata:
      labels: {app: scripted-models}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: models
          image: advisor-gate:0.1.0
          command: [advisor-gate, scripted-models, --bind, "0.0.0.0:8000"]
          readinessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 1
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: scripted-models
spec:
  selector: {app: scripted-models}
  ports:
    - port: 8000
---
apiVersion: advisor-gate.dev/v1alpha1
kind: AdvisorRoute
metadata:
  name: scripted-reviewed
spec:
  executor: {model: scripted-executor, baseURL: "http://scripted-models:8000", auth: none}
  advisor: {model: scripted-advisor, baseURL: "http://scripted-models:8000", auth: none}
  maxReviews: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: scripted-agent
spec:
  template:
    metadata:
      labels:
        advisor-gate.dev/route: scripted-reviewed
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: wait-for-models
          image: advisor-gate:0.1.0
          command: [bash, -c, "until timeout 1 bash -c '</dev/tcp/scripted-models/8000' 2>/dev/null; do sleep 0.5; done"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: agent
          image: advisor-gate:0.1.0
          command: [advisor-gate, scripted-agent]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
