package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/rewrite"
	"opencode-pty-supervisor/plugin"
)

func setupOpenCodeCommand() *cobra.Command {
	var remove bool
	c := &cobra.Command{
		Use:   "opencode [--remove]",
		Short: "Install the OpenCode plugin",
		Long: `Install the OpenCode plugin, which adds the five PTY tools, runs OpenCode's
shell tool in the sandbox, and checks the paths of its file tools. It is one
file, plugins/opty.js in OpenCode's config directory, and your config stays as
it is. Run this again after you upgrade or move opty.`,
		Args: operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			path, err := pluginPath()
			if err != nil {
				return err
			}
			if remove {
				return removePlugin(path)
			}
			if err := installPlugin(path); err != nil {
				return err
			}
			if err := offerUserService(); err != nil {
				say(err.Error()) // the plugin works without it
			}
			return printDoctorVerdict()
		},
	}
	c.Flags().BoolVar(&remove, "remove", false, "remove the plugin")
	return c
}

// pluginPath is read by both OpenCode v1 and v2.
func pluginPath() (string, error) {
	if dir := os.Getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		return filepath.Abs(dir + "/plugins/opty.js")
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("find OpenCode's config directory: %w", err)
	}
	return filepath.Join(dir, "opencode/plugins/opty.js"), nil
}

func installPlugin(path string) error {
	opty, err := install.Find(install.CLI)
	if err != nil {
		return err
	}
	helper, err := install.Find(install.Client)
	if err != nil {
		return err
	}
	script, err := plugin.Script(opty, helper)
	if err != nil {
		return err
	}
	err = rewrite.File(path, func(old []byte) ([]byte, error) {
		if len(old) > 0 && !plugin.IsScript(old) {
			return nil, notOurPlugin(path)
		}
		return script, nil
	})
	if err == nil {
		say("installed " + path + "; restart OpenCode (for v2: opencode service stop)")
	}
	return err
}

func removePlugin(path string) error {
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		say("the plugin is not installed at " + path)
		return nil
	case err != nil:
		return err
	case !plugin.IsScript(content):
		return notOurPlugin(path)
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	say("removed " + path + "; once OpenCode has restarted, its shell tool is no longer sandboxed")
	return nil
}

func notOurPlugin(path string) error {
	return fmt.Errorf("%s was not installed by opty, so it is left alone; rename it first", path)
}
