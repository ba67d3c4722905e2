package remotes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/policy/gitremote"
)

// This file makes the command line for the user's ssh, as git would.

const probeTimeout = 10 * time.Second

// sshOptions keep ssh from asking, and from leaving a master connection that outlives the session.
var sshOptions = []string{"-o", "SendEnv=GIT_PROTOCOL", "-o", "BatchMode=yes", "-o", "ControlMaster=no"}

// sshDirective matches the lines of ssh's config that name a program, or more config.
var sshDirective = regexp.MustCompile(`(?im)^[ \t]*(Include|Match|ProxyCommand|LocalCommand|KnownHostsCommand|PKCS11Provider|SecurityKeyProvider|XAuthLocation)[ \t=]+(.*)$`)

// sshCommand returns all but the last argument, which is the command for the server.
func (o *outside) sshCommand(ctx context.Context, u gitremote.URL) ([]string, error) {
	argv, words, err := o.sshProgram()
	if err == nil {
		err = o.checkSSHConfigs(words)
	}
	if err != nil {
		return nil, err
	}
	withPort := func(flag string, options ...string) []string {
		if u.Port != "" {
			options = append(slices.Clip(options), flag, u.Port)
		}
		return append(slices.Clip(options), u.Host)
	}
	variant := cmp.Or(o.getenv("GIT_SSH_VARIANT"), o.config.Get("ssh.variant"), "auto")
	if variant == "auto" {
		variant = strings.TrimSuffix(strings.ToLower(filepath.Base(words[0])), ".exe")
		if !slices.Contains([]string{"ssh", "plink", "tortoiseplink"}, variant) {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			if variant = "ssh"; run(o.command(ctx, slices.Concat(argv, []string{"-G"}, withPort("-p", sshOptions...))), func() {}) != nil {
				variant = "simple"
			}
		}
	}
	switch variant {
	case "simple":
		if u.Port != "" {
			return nil, errors.New("your ssh command did not run, or does not take OpenSSH's options, and so cannot be given a port")
		}
		return append(argv, u.Host), nil
	case "plink", "putty", "tortoiseplink":
		return append(argv, withPort("-P", "-batch")...), nil
	}
	return append(argv, withPort("-p", sshOptions...)...), nil
}

// sshProgram returns the start of the command line, and its words as the shell will see them.
func (o *outside) sshProgram() (argv, words []string, err error) {
	for _, setting := range [][2]string{{"GIT_SSH_COMMAND", o.getenv("GIT_SSH_COMMAND")}, {"core.sshCommand", o.config.Get("core.sshcommand")}} {
		if line := setting[1]; line != "" {
			if err := o.checkCommand(line, 0); err != nil {
				return nil, nil, fmt.Errorf("your %s is refused: %w", setting[0], err)
			}
			return []string{"/bin/sh", "-c", line + ` "$@"`, "sh"}, append(o.words(line), ""), nil
		}
	}
	program := cmp.Or(o.getenv("GIT_SSH"), "ssh")
	if !strings.Contains(program, "/") {
		program, err = o.findProgram(program)
	} else if program = o.absolute(program); o.checkFile(program, 0) != nil {
		err = fmt.Errorf("your GIT_SSH is refused: %w", o.checkFile(program, 0))
	}
	return []string{program}, []string{program}, err
}

// checkSSHConfigs looks at the file that -F names, or else at the user's. To find that, ssh goes
// by the account's home, and a wrapper might go by HOME.
func (o *outside) checkSSHConfigs(words []string) error {
	files := []string{o.home + "/.ssh/config"}
	if account, err := user.Current(); err == nil {
		files = append(files, account.HomeDir+"/.ssh/config")
	}
	for i, word := range words[:len(words)-1] {
		if file, ok := strings.CutPrefix(word, "-F"); ok {
			files = []string{cmp.Or(file, words[i+1])}
		}
	}
	seen := map[string]bool{}
	for len(files) > 0 {
		included, err := o.checkSSHConfig(files[0], seen)
		if err != nil {
			return fmt.Errorf("your ssh config is refused: %w", err)
		}
		files = append(files[1:], included...)
	}
	return nil
}

// checkSSHConfig goes by every line, whichever host it is for.
func (o *outside) checkSSHConfig(file string, seen map[string]bool) (included []string, err error) {
	if seen[file] {
		return nil, nil
	}
	seen[file] = true
	text, err := o.readFile(file)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, nil // ssh says so, if that matters
	}
	for _, match := range sshDirective.FindAllStringSubmatch(string(text), -1) {
		value := strings.ReplaceAll(match[2], "%d", o.home)
		if err := o.checkCommand(value, 0); err != nil {
			return nil, fmt.Errorf("%s in %s: %w", match[1], file, err)
		}
		if !strings.EqualFold(match[1], "Include") {
			continue
		}
		for _, pattern := range o.words(value) {
			if !filepath.IsAbs(pattern) && !strings.HasPrefix(pattern, "~/") {
				pattern = "~/.ssh/" + pattern
			}
			matches, _ := filepath.Glob(o.absolute(pattern))
			included = append(included, matches...)
		}
	}
	return included, err
}
