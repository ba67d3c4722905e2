package remotes

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/printable"
)

// helperTimeout ends a helper that waits for the user in a way that we cannot switch off.
const helperTimeout = 20 * time.Second

var helperKeys = []string{"credential.helper", "credential.*.helper"}

// findCredentials asks ~/.netrc and then the user's helpers, as git does. It never tells a helper to
// store or erase, since a session could then cost the user a login.
func (c *webClient) findCredentials(ctx context.Context, challenges []string) error {
	if login, password := c.fromNetrc(); password != "" {
		c.useLogin(login, password)
		return nil
	}
	git, err := c.findProgram("git")
	if err != nil {
		return err
	}
	question := "capability[]=authtype\nurl=" + c.url.Web.String() + "\n"
	for _, challenge := range challenges {
		question += "wwwauth[]=" + challenge + "\n"
	}
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	variables := append(gitconfig.AddToEnviron(nil, c.helperConfig()), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	cmd := c.command(ctx, []string{git, "credential", "fill"}, variables...)
	var output bytes.Buffer
	cmd.Stdin, cmd.Stdout = strings.NewReader(question+"\n"), &output // stderr is dropped, since a helper may print anything there
	_ = run(cmd, func() {})

	answer := func(key string) string { return policy.LookupEnv(strings.Split(output.String(), "\n"), key) }
	switch name := c.url.Web.User.Username(); {
	case answer("authtype") != "" && answer("credential") != "":
		c.authorization, c.secrets = answer("authtype")+" "+answer("credential"), append(c.secrets, answer("credential"))
	case answer("username") != "" || answer("password") != "":
		c.useLogin(answer("username"), answer("password"))
	case name != "": // a token can stand in the place of the name
		c.useLogin(name, "")
	default:
		return c.failure("the server wants a login, and your credential helper gives none without asking you. To have it store one, %s", c.tryOutside())
	}
	return nil
}

func (c *webClient) tryOutside() string {
	return "run once outside: " + printable.Command([]string{"git", "ls-remote", c.url.Text})
}

func (c *webClient) useLogin(name, password string) {
	encoded := base64.StdEncoding.EncodeToString([]byte(name + ":" + password))
	c.authorization, c.secrets = "Basic "+encoded, append(c.secrets, encoded, password)
	if password == "" || password == "x-oauth-basic" {
		c.secrets = append(c.secrets, name)
	}
}

// helperConfig is the user's config with its conditions decided, since git runs in no repository.
// Of the settings that run a program, it has only the helpers that pass the check.
func (c *webClient) helperConfig() []gitconfig.Entry {
	entries := slices.DeleteFunc(slices.Clone(c.config.Entries), func(e gitconfig.Entry) bool {
		if !e.In(helperKeys) || e.Value == "" {
			return e.Runs() && !e.In(helperKeys) || strings.HasPrefix(e.Key, "trace2.")
		}
		line, isShell := strings.CutPrefix(e.Value, "!")
		if !isShell && !filepath.IsAbs(line) {
			line = "git git-credential-" + line
		}
		err := c.checkCommand(line, 0)
		if err != nil {
			c.ignored = append(c.ignored, fmt.Sprintf("A credential helper was not run: %v", err))
		}
		return err != nil
	})
	return append(entries, gitconfig.Entry{Key: "credential.interactive", Value: "false"})
}

// fromNetrc returns the first entry for the URL's host.
func (c *webClient) fromNetrc() (login, password string) {
	text, _ := c.readFile("~/.netrc")
	var words []string
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	isOurs, wanted := false, c.url.Web.User.Username()
	for words = append(words, "default", ""); len(words) > 1; words = words[1:] {
		switch value := strings.Trim(words[1], `"`); words[0] {
		case "machine", "default":
			if isOurs && password != "" && (wanted == "" || wanted == login) {
				return login, password
			}
			isOurs, login, password = words[0] == "default" || strings.EqualFold(value, c.url.Web.Hostname()), "", ""
		case "login":
			login, words = value, words[1:]
		case "password":
			password, words = value, words[1:]
		}
	}
	return "", ""
}
