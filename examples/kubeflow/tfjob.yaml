# Two workers and a parameter server under Kubeflow's Training Operator. The image is that of
# examples/Dockerfile. Each process finds the hosts and its own task in TF_CONFIG, which the operator sets.
#
#   kubectl apply -f tfjob.yaml
#   kubectl logs -f cnnbench-worker-0
#
# For GPUs, give the workers --device=gpu, --num_gpus and a limit of nvidia.com/gpu.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: cnnbench
spec:
  successPolicy: AllWorkers
  runPolicy:
    cleanPodPolicy: None # keeps the logs
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never # a process cannot join a job again
      template:
        spec:
          containers:
            - name: tensorflow # the operator insists on this name
              image: cnnbench:latest
              imagePullPolicy: IfNotPresent
              command: [cnnbench]
              args:
                - --variable_update=parameter_server
                - --device=cpu
                - --model=resnet50
                - --batch_size=32
                - --startup_timeout_secs=900 # another pod may still be pulling the image
              resources:
                limits: {cpu: 8, memory: 16Gi}
    PS:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: cnnbench:latest
              imagePullPolicy: IfNotPresent
              command: [cnnbench]
              args:
                - --startup_timeout_secs=900
              resources:
                limits: {cpu: 2, memory: 4Gi}
