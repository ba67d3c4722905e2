package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/printable"
)

func lsCommand() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "ls",
		Short: "List the sessions of every client",
		Long:  "List the sessions of every client. A port marked * is published on the host.",
		Args:  operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			sessions, err := listSessions()
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(sessions)
			}
			rows := [][]string{{"ID", "STATUS", "AGE", "CPU", "MEMORY", "PORTS", "PROJECT", "COMMAND"}}
			for _, s := range sessions {
				rows = append(rows, sessionRow(s))
			}
			err = printTable(rows)
			shown := map[string]bool{} // a project's sessions share its warnings
			for _, s := range sessions {
				tell(s.ID, slices.DeleteFunc(s.Notices, func(notice string) bool {
					defer func() { shown[s.Project+notice] = true }()
					return shown[s.Project+notice] || !strings.HasPrefix(notice, "WARNING")
				}), s.ID+": ")
			}
			return err
		},
	}
	c.Flags().BoolVar(&asJSON, "json", false, "print an array of objects")
	return c
}

func listSessions() ([]api.Session, error) {
	sessions := []api.Session{}
	if err := (client.Request{Op: api.OpList, Params: api.None{}}).Call(&sessions); !errors.Is(err, client.ErrNoSupervisor) {
		return sessions, err
	}
	return sessions, nil
}

func sessionRow(s api.Session) []string {
	state, cpu, memory, ports := s.Status, "-", "-", "-"
	if s.ExitCode != nil {
		state += fmt.Sprintf(" (%d)", *s.ExitCode)
	}
	if s.Stopped {
		state += " (stopped)"
	}
	if s.CPUMs != nil {
		cpu = fmt.Sprintf("%.1fs", float64(*s.CPUMs)/1000)
	}
	if s.MemoryBytes != nil {
		memory = fmt.Sprintf("%.1fM", float64(*s.MemoryBytes)/(1<<20))
	}
	var list []string
	for _, port := range s.Ports {
		if list = append(list, strconv.Itoa(int(port))); slices.Contains(s.Published, port) {
			list[len(list)-1] += "*"
		}
		ports = strings.Join(list, ",")
	}
	command := printable.Command(s.Command)
	if s.Title != "" {
		command = "[" + printable.Text(s.Title) + "] " + command
	}
	return []string{s.ID, state, age(s.Started), cpu, memory, ports, printable.Text(tilde(s.Project)), printable.Clip(command, 80)}
}

func age(since time.Time) string {
	switch d := time.Since(since); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

func tilde(path string) string {
	if rest, ok := strings.CutPrefix(path, os.Getenv("HOME")+"/"); ok && os.Getenv("HOME") != "" {
		return "~/" + rest
	}
	return path
}

func printTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}
