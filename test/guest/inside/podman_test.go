//go:build guest && hosts

package inside

import (
	"slices"
	"strings"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

const image = "localhost/agent:1"

// The guest has no D-Bus and no network, and the image holds only opty and busybox.
const preparePodman = `set -e
mkdir -p /run/user/1000 && chown tester /run/user/1000 && install -d -m 1777 /var/tmp
printf 'tester:100000:65536\ncontainers:1000000:65536\n' | tee /etc/subuid >/etc/subgid
printf '[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\n[containers]\nnetns="none"\nlog_driver="k8s-file"\n' >/etc/containers/containers.conf
mkdir /image && cd /image && install -d -m 1777 tmp && install -d -o tester -g tester project home/agent
mkdir etc && echo agent:x:1000:1000::/home/agent:/bin/sh >etc/passwd && echo agent:x:1000: >etc/group
cp --parents -L /usr/bin/opty /usr/libexec/opencode-pty-supervisor /usr/libexec/opencode-pty-launcher \
	/usr/bin/busybox $(/lib64/ld-linux-x86-64.so.2 --list /usr/bin/busybox | grep -o '/[^ ]*') .
ln -s usr/bin bin && ln -s ../libexec/opencode-pty-supervisor usr/bin/
for f in sh cat readlink sleep tail true; do ln -s busybox usr/bin/$f; done
tar -cf /image.tar .`

// containerOptions are the values of --security-opt that docs/containers.md gives.
var containerOptions = []string{"seccomp=unconfined", "apparmor=unconfined", "unmask=ALL"}

// contained shows that a session can write its project, and cannot read a file that its caller can.
const contained = `cd /project && echo canary >/home/agent/canary && cat /home/agent/canary &&
opty run -- sh -c 'cat /proc/sys/kernel/hostname >made; ! cat /home/agent/canary' && cat made`

const containedOutput = "canary\nopty\n"

func podman(e *harness.Env, args ...string) harness.Result {
	e.T.Helper()
	return e.Exec(e.Command(append([]string{"podman"}, args...)...))
}

// podmanRun passes every one of the containerOptions but the one named.
func podmanRun(e *harness.Env, without string, args ...string) harness.Result {
	e.T.Helper()
	run := []string{"run", "--rm", "--pull=never"}
	for _, option := range containerOptions {
		if option != without {
			run = append(run, "--security-opt", option)
		}
	}
	return podman(e, slices.Concat(run, args)...)
}

func TestHostPodman(t *testing.T) {
	sh(t, preparePodman)
	podman(asRoot(t), "import", "--quiet", "/image.tar", image).OK()

	t.Run("contained", func(t *testing.T) {
		harness.Equal(t, podmanRun(asRoot(t), "", "--user=agent", image, "sh", "-c", contained).OK().Stdout, containedOutput)
	})
	t.Run("each option is needed, and is named", func(t *testing.T) {
		for _, option := range containerOptions {
			refusal := podmanRun(asRoot(t), option, "--user=agent", "--workdir=/project", image, "opty", "run", "true").Exits(125).Stderr
			harness.Contains(t, refusal, "opty: ", "Podman", option)
		}
	})
	t.Run("bounded", checkPodmanLimits)
	t.Run("a pod", checkPod)
	t.Run("rootless", func(t *testing.T) {
		e := asTester(t, "XDG_RUNTIME_DIR=/run/user/1000", "USER=tester")
		podman(e, "import", "--quiet", "/image.tar", image).OK()
		harness.Equal(t, podmanRun(e, "", "--user=agent", image, "sh", "-c", contained).OK().Stdout, containedOutput)
	})
}

func checkPodmanLimits(t *testing.T) {
	root := asRoot(t)
	podmanRun(root, "", "--detach", "--name=bounded", image, "opencode-pty-supervisor", "--user", "agent", "--require-limits").OK()
	t.Cleanup(func() { podman(root, "stop", "bounded").OK() })
	eventually(t, "it listens", func() bool { return strings.Contains(podman(root, "logs", "bounded").OK().Stderr, `"listening"`) })
	exec := func(script string) harness.Result {
		return podman(root, "exec", "--user=agent", "--workdir=/project", "bounded", "sh", "-c", script)
	}
	harness.Contains(t, exec("opty doctor --json").OK().Stdout, `"verdict": "bounded"`)
	harness.Contains(t, exec("opty run --memory 16M -- tail /dev/zero").Exits(137).Stderr, "memory limit of 16M")
}

func checkPod(t *testing.T) {
	root := asRoot(t)
	// Podman ignores the manifest's appArmorProfile.
	root.Vars = append(root.Vars, "CONTAINERS_CONF_OVERRIDE="+root.Write("/root/pod.conf", "[containers]\napparmor_profile = \"unconfined\"\n"))
	podman(root, "kube", "play", "--network=none", "/payload/pod.yaml").OK()
	t.Cleanup(func() { podman(root, "pod", "rm", "--force", "--time=0", "agent").OK() })
	eventually(t, "it listens", func() bool {
		return strings.Contains(podman(root, "logs", "agent-supervisor").OK().Stderr, `"listening"`)
	})
	agent := func(script string) harness.Result { return podman(root, "exec", "agent-agent", "sh", "-c", script) }

	harness.Contains(t, agent("opty doctor --json").OK().Stdout, `"verdict": "contained"`)
	harness.Equal(t, agent(contained).OK().Stdout, containedOutput)
	harness.Contains(t, podman(root, "logs", "agent-supervisor").OK().Stderr, `"msg":"exit"`, `"project":"/project"`)
	harness.Contains(t, agent("opty run --memory 16M -- true").Exits(125).Stderr, "cannot be enforced")
	// Only the supervisor's container is loosened.
	harness.Contains(t, agent("cat /proc/self/status /proc/mounts").OK().Stdout, "Seccomp:\t2", " /proc/keys ")

	podman(root, "stop", "agent-supervisor").OK()
	harness.Contains(t, agent("opty run true").Exits(125).Stderr, "read-only file system")
	podman(root, "start", "agent-supervisor").OK()
	eventually(t, "the agent is served again", func() bool { return agent("opty run true").Status == 0 })
}
