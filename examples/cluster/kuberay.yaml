# A RayJob for KubeRay 1.6 or later: kubectl apply -f kuberay.yaml
# IMAGE has bash, wget and sweep-orchestrator[kuberay]. The volume claim `sweeps` has your project.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: exec sweep run /sweeps/sweep.yaml --dir /sweeps/runs/sweep --address auto
  shutdownAfterJobFinishes: true
  backoffLimit: 3   # each new attempt resumes the sweep
  rayClusterSpec:
    rayVersion: "2.61.0"   # that of the image; authOptions is refused without it
    authOptions: {mode: token}   # the operator makes a token, and gives it to all pods and to itself
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: &image IMAGE
              env: [{name: RAY_JOB_STOP_WAIT_TIME_S, value: "120"}]   # a stopped job has 3 s to save otherwise
              resources: {limits: {cpu: "4", memory: 16Gi}}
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
                resources: {limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}}
                volumeMounts: *mounts
            volumes: *volumes
