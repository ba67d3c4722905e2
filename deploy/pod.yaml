# One agent with its own supervisor. For more agents, run more such pods: they
# share nothing. docs/containers.md says what this needs, and what was tested.
apiVersion: v1
kind: Pod
metadata:
  name: agent
  # Podman reads this, and ignores the seccompProfile below.
  annotations:
    container.seccomp.security.alpha.kubernetes.io/supervisor: unconfined
spec:
  # Kubernetes allows an unmasked /proc only in a pod with its own user namespace.
  hostUsers: false
  # The supervisor admits only clients in its own PID namespace.
  shareProcessNamespace: true
  automountServiceAccountToken: false
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    runAsNonRoot: true
  containers:
    - name: supervisor
      # Commands run with this image's tools. Replace it with yours, with opty installed.
      image: localhost/agent:1
      imagePullPolicy: IfNotPresent
      command: [opencode-pty-supervisor, --socket, /run/opty/private/supervisor.sock]
      env: &env
        - {name: HOME, value: /home/agent}
        - {name: TMPDIR, value: /scratch}
        - {name: OPTY_SOCKET, value: /run/opty/private/supervisor.sock}
      securityContext:
        procMount: Unmasked
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      # The supervisor gets no cgroup to write, so this is the only limit, for all sessions together.
      resources:
        limits: {memory: 4Gi}
      volumeMounts:
        - {name: socket, mountPath: /run/opty}
        - {name: scratch, mountPath: /scratch}
        - {name: home, mountPath: /home/agent}
        - {name: project, mountPath: /project}
    - name: agent
      image: localhost/agent:1
      imagePullPolicy: IfNotPresent
      # Replace `sleep infinity` with the agent, which starts once the supervisor listens.
      command: [sh, -c, 'until test -S "$OPTY_SOCKET"; do sleep 1; done; exec sleep infinity']
      workingDir: /project
      env: *env
      securityContext:
        seccompProfile: {type: RuntimeDefault}
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        # Read-only, so that opty never starts a supervisor here in the other's place.
        - {name: socket, mountPath: /run/opty, readOnly: true}
        # Both containers must see a project at one path. `opty doctor` makes its trial project in TMPDIR.
        - {name: scratch, mountPath: /scratch}
        - {name: home, mountPath: /home/agent}
        - {name: project, mountPath: /project}
  volumes:
    - {name: socket, emptyDir: {}}
    - {name: scratch, emptyDir: {}}
    # Use claims to keep the home, with its config and history, and the project.
    - {name: home, emptyDir: {}}
    - {name: project, emptyDir: {}}
