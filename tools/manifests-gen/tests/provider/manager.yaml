apiVersion: v1
kind: Namespace
metadata:
  name: sample-system
---
apiVersion: v1
kind: Secret
metadata:
  name: credentials
stringData:
  token: ${SAMPLE_TOKEN}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  region: ${SAMPLE_REGION:=north}
  role: ${SAMPLE_ROLE:=""}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: manager
spec:
  replicas: 1
  selector:
    matchLabels:
      app: sample-manager
  template:
    metadata:
      labels:
        app: sample-manager
    spec:
      serviceAccountName: manager
      containers:
      - name: manager
        image: controller:latest
        imagePullPolicy: Always
        args:
        - --v=${SAMPLE_LOG_LEVEL:=0}
        - --tls-min-version=${TLS_MIN_VERSION}
        ports:
        - name: webhook
          containerPort: 9443
        resources:
          limits:
            memory: 256Mi
        volumeMounts:
        - name: certificate
          mountPath: /etc/webhook
          readOnly: true
      volumes:
      - name: certificate
        secret:
          secretName: sample-webhook-tls
