# Two ranks under Kubeflow's MPI Operator. The image is that of examples/Dockerfile.
#
#   kubectl apply -f mpijob.yaml
#   kubectl logs -f job/cnnbench-launcher
#
# For GPUs, give --device=gpu, and set both slotsPerWorker and the workers' limit of nvidia.com/gpu to the
# GPUs of a node.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: cnnbench
spec:
  slotsPerWorker: 1
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    backoffLimit: 0 # a second attempt would hide the failure
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: cnnbench
              image: cnnbench:latest
              imagePullPolicy: IfNotPresent
              # Without -n, mpirun starts a rank in every slot.
              command: [cnnbench, mpirun, --allow-run-as-root, --hostfile, /etc/mpi/hostfile, --bind-to, none]
              args:
                - cnnbench
                - --variable_update=horovod
                - --device=cpu
                - --model=resnet50
                - --batch_size=32
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            # With no command, the operator runs sshd.
            - name: cnnbench
              image: cnnbench:latest
              imagePullPolicy: IfNotPresent
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                limits: {cpu: 8, memory: 16Gi}
