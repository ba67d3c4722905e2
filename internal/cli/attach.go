package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/relay"
)

func attachCommand() *cobra.Command {
	var attach api.Attach
	var key string
	c := &cobra.Command{
		Use:   "attach ID",
		Short: "Watch a session and type into it; Ctrl-] leaves",
		Long: `Connect your terminal to a session. Ctrl-] detaches, and leaves it running. The
exit status is 0 after detaching, and the command's if that ends.`,
		Args: operands(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			attach.ID = args[0]
			return attachTo(attach, key)
		},
	}
	c.Flags().BoolVar(&attach.ReadOnly, "read-only", false, "only watch: send no keys, and leave the size alone")
	c.Flags().StringVar(&key, "detach-key", "ctrl-]", "leave with `KEY`")
	return c
}

func attachTo(attach api.Attach, keyName string) error {
	letter, ok := strings.CutPrefix(strings.ToUpper(keyName), "CTRL-")
	if !ok || len(letter) != 1 || letter[0] < 'A' || letter[0] > '_' || letter == "[" {
		return errors.New("--detach-key takes a control key, such as ctrl-] or ctrl-q")
	}
	if !term.IsTerminal(0) {
		return errors.New("attach needs a terminal; `opty read`, `screen` and `send` work without one")
	}
	size := relay.Size()
	attach.Cols, attach.Rows = size.Cols, size.Rows
	var attached api.Attached
	conn, _, err := client.Request{Op: api.OpAttach, Params: attach}.Open(&attached)
	if err != nil {
		return aboutSession(attach.ID, err)
	}
	hints := follow(attach.ID)
	terminal := relay.Terminal{Hints: &hints.Hints, Conn: conn, ID: attach.ID, Size: size, Clipboard: attached.Clipboard, DetachKey: letter[0] - '@', ReadOnly: attach.ReadOnly}
	exit, err := terminal.Run()
	fmt.Fprintln(os.Stderr)
	hints.finish(exit.Notices, err == nil)
	if errors.Is(err, relay.ErrDetached) {
		say("detached from " + attach.ID)
		return nil
	}
	if err != nil {
		return err
	}
	say(fmt.Sprintf("%s ended with status %d", attach.ID, exit.Status()))
	return status(exit.Status())
}
