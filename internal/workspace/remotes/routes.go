package remotes

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/client/gitssh"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/policy/gitremote"
)

// published is what Publish last wrote.
type published struct {
	shim   fs.FileInfo
	routes string
}

// Publish brings the directory that sessions find at policy.RemotesDir up to date with a
// project's pins, and with what `opty allow` has granted. Only one call may run at a time.
func (b *Broker) Publish(dir, project string) error {
	pins, err := b.State.Pins(project)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir + "/ssh")
	if !os.SameFile(info, b.published.shim) { // the first time, or after the state directory was removed
		b.published = published{}
		err = b.furnish(dir)
		info, _ = os.Stat(dir + "/ssh")
	}
	routes := string(gitconfig.Format(b.routes(slices.Compact(slices.Sorted(maps.Values(pins.URLs))))))
	if err == nil && routes != b.published.routes {
		err = replaceFile(dir+"/"+policy.OwnRoutes, []byte(routes), 0o400)
	}
	if err == nil {
		b.published = published{info, routes}
		err = share(dir, b.Allowed() != gitremote.None)
	}
	if err != nil {
		return fmt.Errorf("prepare the way to the remotes: %w", err)
	}
	return nil
}

func share(dir string, shared bool) error {
	if !shared {
		return os.RemoveAll(dir + "/" + policy.SharedRoutes)
	}
	if err := os.Symlink(policy.OwnRoutes, dir+"/"+policy.SharedRoutes); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// furnish copies the shim, since a mount cannot reach the sessions that already run.
func (b *Broker) furnish(dir string) error {
	program, err := install.Find(install.Client)
	if err != nil {
		return err
	}
	shim, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(dir+"/ca", 0o700), replaceFile(dir+"/ssh", shim, 0o500), replaceFile(dir+"/ca/"+authorityFile, b.authority.pem, 0o400))
}

// routes leave all other HTTP URLs alone, so that git reaches an allowed host as it does without the grant.
func (b *Broker) routes(urls []string) []gitconfig.Entry {
	address := b.listener.Addr().(*net.TCPAddr)
	entries := []gitconfig.Entry{
		{Key: "core.sshcommand", Value: fmt.Sprintf("%s/ssh %s %d", policy.RemotesDir, gitssh.Flag, address.Port)},
		{Key: "ssh.variant", Value: "auto"}, // git then goes by the shim's name
	}
	for _, url := range urls {
		if strings.HasPrefix(url, "http://") || strings.HasPrefix(url, "https://") {
			entries = append(entries,
				gitconfig.Entry{Key: "http." + url + ".proxy", Value: "http://" + address.String()},
				gitconfig.Entry{Key: "http." + url + ".sslcainfo", Value: policy.RemotesDir + "/ca/" + authorityFile},
				// GIT_SSL_CAINFO, which sessions get, wins over the file. It leaves the directory in force.
				gitconfig.Entry{Key: "http." + url + ".sslcapath", Value: policy.RemotesDir + "/ca"})
		}
	}
	return entries
}

// replaceFile lets no git read half of it.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	_ = os.Remove(path + ".new")
	if err := os.WriteFile(path+".new", content, mode); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
