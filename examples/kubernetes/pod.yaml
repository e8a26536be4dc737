# A model server traced by roctap, sending to a Collector that listens on each node's port 4318.
apiVersion: v1
kind: Pod
metadata:
  name: model-server
spec:
  containers:
    - name: server
      # Your ROCm image, with the roctap command added.
      image: registry.example/model-server:1.0
      command: [roctap, run, -f, "pftrace,otlp", -d, /traces, --keep, 2GB, --]
      args: [vllm, serve, /models/llama, --tensor-parallel-size, "8"]
      resources:
        limits:
          amd.com/gpu: 8
      env:
        - name: NODE_IP
          valueFrom: { fieldRef: { fieldPath: status.hostIP } }
        - name: NODE_NAME
          valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
        - name: NAMESPACE
          valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
        - name: POD_NAME
          valueFrom: { fieldRef: { fieldPath: metadata.name } }
        - name: POD_UID
          valueFrom: { fieldRef: { fieldPath: metadata.uid } }
        - name: OTEL_EXPORTER_OTLP_ENDPOINT
          value: http://$(NODE_IP):4318
        - name: OTEL_SERVICE_NAME
          value: model-server
        - name: OTEL_RESOURCE_ATTRIBUTES
          value: >-
            k8s.node.name=$(NODE_NAME),k8s.namespace.name=$(NAMESPACE),k8s.pod.name=$(POD_NAME),k8s.pod.uid=$(POD_UID),k8s.container.name=server
      volumeMounts:
        - name: traces
          mountPath: /traces
  volumes:
    # --keep holds for each process: eight ranks and their parent.
    - name: traces
      emptyDir:
        sizeLimit: 20Gi
