# A RayJob for KubeRay. The image has sweep-orchestrator, and the volume `sweeps` has your project.
# The secret `ray-auth` has a random token under the key `token`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: sweep run /sweeps/sweep.yaml --dir /sweeps/runs/sweep --address auto
  shutdownAfterJobFinishes: true
  backoffLimit: 3   # each new attempt resumes the sweep
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image IMAGE
          env: &env
            - {name: RAY_AUTH_MODE, value: token}
            - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: ray-auth, key: token}}}
            - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: *image
              env: *env
              resources: {limits: {cpu: 4, memory: 16Gi}}
              volumeMounts: &mounts
                - {name: sweeps, mountPath: /sweeps}
          volumes: &volumes
            - {name: sweeps, persistentVolumeClaim: {claimName: sweeps}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *env
                resources: {limits: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
                volumeMounts: *mounts
            volumes: *volumes
