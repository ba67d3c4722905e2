// Command manual writes opty's man pages and shell completions into a share
// directory. The pages are made from opty's help texts, so the two cannot differ.
package main

import (
	"errors"
	"fmt"
	"os"

	"opencode-pty-supervisor/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual SHARE_DIR")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func write(share string) error {
	man, bash, zsh, fish := share+"/man/man1", share+"/bash-completion/completions", share+"/zsh/site-functions", share+"/fish/vendor_completions.d"
	for _, dir := range []string{man, bash, zsh, fish} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	root := cli.Root()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	return errors.Join(
		writePages(root, man),
		os.WriteFile(man+"/opencode-pty-supervisor.1", supervisorPage, 0o644),
		root.GenBashCompletionFileV2(bash+"/opty", true),
		root.GenZshCompletionFile(zsh+"/_opty"),
		root.GenFishCompletionFile(fish+"/opty.fish", true),
	)
}
