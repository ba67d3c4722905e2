package compat

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

// gitServer starts an sshd that takes pushes to dir/repo.git from the holder of
// dir/key, and returns its port. It runs as the tester, who has an account.
func gitServer(t *testing.T, dir string) string {
	argv := []string{harness.Need(t, "/usr/sbin/sshd", "openssh-server"), "-i", "-f", dir + "/config", "-E", dir + "/log"}
	if os.Geteuid() == 0 { // it then insists on a directory that only its service makes
		argv = append([]string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o mode=755 run /run && mkdir /run/sshd && exec "$@"`, "sh"}, argv...)
	}
	asTester(t, `cd "$1"
		ssh-keygen -q -t ed25519 -N '' -f key; ssh-keygen -q -t ed25519 -N '' -f host
		git init -q --bare repo.git
		printf '%s\n' "HostKey $1/host" "AuthorizedKeysFile $1/key.pub" "ForceCommand git receive-pack $1/repo.git" "SetEnv HOME=$1" \
			'AuthenticationMethods publickey' 'StrictModes no' 'PermitUserRC no' 'DisableForwarding yes' >config`, dir)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	done := make(chan struct{})
	t.Cleanup(func() {
		_ = listener.Close()
		<-done
	})
	go func() {
		defer close(done)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			socket, _ := conn.(*net.TCPConn).File()
			cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
			cmd.Stdin, cmd.Stdout = socket, socket
			_, _, _ = cmd.Run(), socket.Close(), conn.Close()
		}
	}()
	return loopback.PortOf(listener)
}

func TestPushThroughAnAgent(t *testing.T) {
	need(t, "git", "git", "ssh-agent", "openssh-client")
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		dir := t.TempDir()
		port := gitServer(t, dir)
		socket := e.Dir + "/run/agent.sock"
		e.Spawn(e.Command("ssh-agent", "-D", "-a", socket)).Line()
		asTester(t, `SSH_AUTH_SOCK=$1 ssh-add -q "$2/key"`, socket, dir)
		e.Vars = append(e.Vars, "SSH_AUTH_SOCK="+socket)
		knownHosts := e.Write("~/.ssh/known_hosts", "[git.test]:"+port+" "+e.Read(dir+"/host.pub"))
		e.Write("~/.gitconfig", gitIdentity)
		e.Outside("git init -q && git commit -q --allow-empty -m pushed && git remote add origin ssh://" + asTester(t, "id -un") + "@git.test:" + port + "/repo.git").OK()

		flags := []string{"--add-host", "git.test:127.0.0.1", "--allow", "git.test:" + port, "--ro", knownHosts, "-e", "SSH_AUTH_SOCK"}
		harness.Contains(t, e.Inside("git push origin main", flags...).Fails().Stderr, "Permission denied")
		e.Inside("git push origin main", append(flags, "--ro", socket)...).OK()
		harness.Equal(t, asTester(t, `git -C "$1/repo.git" log --format=%s main`, dir), "pushed")
	})
}
