// Package gitserver serves the repositories in a directory to a test, on loopback and as the
// tester. That directory is the servers' home, and its file "requests" gets a line for each
// request, with the version of the protocol.
package gitserver

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"sync"

	h "opencode-pty-supervisor/test/harness"
)

// SSH starts a real sshd, and gives the world's user a key for it, with that comment. The
// result and a repository's name make its URL.
func SSH(e *h.Env, dir, comment string) (base string) {
	setup := exec.Command("sh", "-ec", `ssh-keygen -q -t ed25519 -N '' -C "$0" -f key; ssh-keygen -q -t ed25519 -N '' -f host
		echo 'echo "$GIT_PROTOCOL $SSH_ORIGINAL_COMMAND" >>~/requests; exec git-shell -c "$SSH_ORIGINAL_COMMAND"' >serve
		printf '%s\n' "HostKey $PWD/host" "AuthorizedKeysFile $PWD/key.pub" "ForceCommand sh $PWD/serve" "SetEnv HOME=$PWD" 'AcceptEnv GIT_PROTOCOL' \
			'AuthenticationMethods publickey' 'StrictModes no' 'PermitUserRC no' 'DisableForwarding yes' >config
		id -un`, comment)
	setup.Dir, setup.Env = dir, []string{"HOME=" + dir, "PATH=/usr/bin:/bin"}
	sshd := h.Need(e.T, "/usr/sbin/sshd", "openssh-server")
	user := strings.TrimSpace(e.Exec(setup).OK().Stdout)
	port := serve(e, sshd, "-i", "-f", dir+"/config", "-E", dir+"/log")

	h.Must(e.T, os.Chmod(e.Write("~/.ssh/key", e.Read(dir+"/key")), 0o600))
	e.Write("~/.ssh/known_hosts", "[127.0.0.1]:"+port+" "+e.Read(dir+"/host.pub"))
	e.Write("~/.ssh/config", strings.Join([]string{
		"Host forge.test", "HostName 127.0.0.1", "Port " + port, "User " + user, "KexAlgorithms curve25519-sha256",
		"IdentityFile " + e.Path("~/.ssh/key"), "UserKnownHostsFile " + e.Path("~/.ssh/known_hosts"), "GlobalKnownHostsFile /dev/null", "",
	}, "\n"))
	// Without -F, ssh would go by the account's real home.
	e.Exec(e.Command("git", "config", "--global", "core.sshCommand", "ssh -F ~/.ssh/config")).OK()
	return "forge.test:" + dir + "/"
}

// serve runs sshd for each connection.
func serve(e *h.Env, argv ...string) (port string) {
	if os.Geteuid() == 0 { // it then insists on a directory that only its service makes
		argv = append([]string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o mode=755 run /run && mkdir /run/sshd && exec "$@"`, "sh"}, argv...)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(e.T, err)
	var serving sync.WaitGroup
	e.T.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				socket, _ := conn.(*net.TCPConn).File()
				cmd := exec.CommandContext(e.T.Context(), argv[0], argv[1:]...)
				cmd.Stdin, cmd.Stdout = socket, socket
				_, _, _ = cmd.Run(), socket.Close(), conn.Close()
			})
		}
	})
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

// HTTP answers with git http-backend, and asks for no login.
func HTTP(dir string, w http.ResponseWriter, r *http.Request) {
	if file, err := os.OpenFile(dir+"/requests", os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = file.WriteString(r.Header.Get("Git-Protocol") + " " + r.Method + " " + r.URL.String() + "\n")
		_ = file.Close()
	}
	r.TransferEncoding = nil // package cgi refuses a chunked body, which the backend reads to its end
	r.ContentLength = -1     // given a length, the backend spins for ever on a body that is cut short
	_ = http.NewResponseController(w).EnableFullDuplex()
	env := []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "HOME=" + dir}
	(&cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: env, Stderr: io.Discard, Logger: log.New(io.Discard, "", 0)}).ServeHTTP(w, r)
}
