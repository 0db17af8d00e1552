# One training run on a Ray cluster of its own, for KubeRay 1.6 or later. See docs/cluster.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wayside-results
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: wayside
spec:
  entrypoint: wayside train rail-quick resources.runners=4
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      # The head offers no CPU to runners, since the job's own process learns here.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &non-root
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
          containers:
            - name: head
              image: &image wayside:0.3.0
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: results, mountPath: /home/wayside/wayside-results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: wayside-results}
    workerGroupSpecs:
      - groupName: runners
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *non-root
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "2", memory: 4Gi}
