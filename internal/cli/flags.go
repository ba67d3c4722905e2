package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
)

// launchFlags are those of run, start and policy.
type launchFlags struct {
	api.Launch
	timeout    duration
	pids       int64
	cpus       float64
	env        []string
	workdir    string
	tty, noTTY bool
}

func (f *launchFlags) register(c *cobra.Command) {
	flags := c.Flags()
	flags.Var(&f.timeout, "timeout", "end the session after this long, such as 30s or 5m")
	f.registerPolicy(c)
	flags.StringVar(&f.workdir, "workdir", "", "run in `DIR` (default: here, or the top of a --project that is elsewhere)")
	flags.BoolVar(&f.Private, "private", false, "use a throw-away home, /tmp and network")
	flags.BoolVar(&f.tty, "tty", false, "give the command a terminal")
	flags.BoolVar(&f.noTTY, "no-tty", false, "give the command pipes")
}

// registerPolicy adds the flags that can hold for all of an agent's commands.
func (f *launchFlags) registerPolicy(c *cobra.Command) {
	flags := c.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false) // what follows the command is the command's
	flags.StringVar(&f.Memory, "memory", "", "limit memory to `SIZE`, such as 512M (default: half of RAM)")
	flags.Int64Var(&f.pids, "pids", 0, "limit processes and threads to `N` (default: 4096)")
	flags.Float64Var(&f.cpus, "cpus", 0, "limit CPU time to `N` processors, such as 1.5")
	registerScope(c, &f.Scope)
	flags.Var((*list)(&f.RO), "ro", "also show `PATH`, read-only")
	flags.Var((*list)(&f.RW), "rw", "also show `PATH`, writable")
	flags.VarP((*list)(&f.env), "env", "e", "pass or set the variable `NAME[=VALUE]`")
	flags.Var((*list)(&f.Allow), "allow", "allow connections to `HOST[:PORT]`, such as *.example.com")
	flags.Var((*list)(&f.AddHosts), "add-host", "resolve a name as `NAME:ADDRESS`; it still needs --allow")
	flags.Var((*list)(&f.Publish), "publish", "expose `PORT` on the host's loopback")
	flags.Var((*list)(&f.HostPorts), "host-port", "reach `PORT` on the host's loopback")
	flags.StringVar(&f.Remotes, "remotes", "", remotesUsage)
	flags.BoolVar(&f.NoHistory, "no-history", false, "make no checkpoints, so that the command cannot be undone")
	c.PreRunE = f.check
}

// check looks at which flags were given.
func (f *launchFlags) check(c *cobra.Command, _ []string) error {
	if f.tty && f.noTTY {
		return errors.New("--tty and --no-tty exclude each other")
	}
	if c.Flags().Changed("pids") {
		f.Pids = &f.pids
	}
	if c.Flags().Changed("cpus") {
		f.CPUs = &f.cpus
	}
	return refuseEmpty(c, nil)
}

// refuseEmpty keeps an unset shell variable from quietly giving a flag's default.
func refuseEmpty(c *cobra.Command, _ []string) error {
	for _, name := range []string{"memory", "project", "profile", "workdir", "remotes"} {
		if flag := c.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

func registerScope(c *cobra.Command, scope *api.Scope) {
	registerProject(c, &scope.Project)
	c.Flags().StringVar(&scope.Profile, "profile", "", "use the profile `NAME`, such as browser")
}

func registerProject(c *cobra.Command, project *string) {
	c.Flags().StringVar(project, "project", "", "make `DIR` the project (default: the git work tree, else here)")
	_ = c.MarkFlagDirname("project")
}

// launch returns the request for argv, and the directory to run it in.
func (f *launchFlags) launch(argv []string) (launch *api.Launch, dir string, err error) {
	l := &f.Launch
	l.Argv, l.Environ, l.Env, l.TimeoutMs = argv, os.Environ(), f.env, f.timeout.milliseconds()
	l.Umask = new(unix.Umask(0))
	unix.Umask(*l.Umask)
	l.OpenFiles = inheritedOpenFiles()
	for _, paths := range [][]string{l.RO, l.RW} {
		for i := range paths {
			if paths[i], err = absolute(paths[i]); err != nil {
				return nil, "", err
			}
		}
	}
	if err := resolveScope(&l.Scope); err != nil {
		return nil, "", err
	}
	if f.workdir != "" {
		return l, f.workdir, nil
	}
	if l.Project != "" && !isInside(".", l.Project) {
		return l, l.Project, nil
	}
	return l, ".", nil
}

// inheritedOpenFiles returns the limit that Go raised at start-up. Exec is the one
// call that puts it back, and it does so even when it fails.
func inheritedOpenFiles() uint64 {
	var limit unix.Rlimit
	_ = unix.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return limit.Cur
}

func resolveScope(scope *api.Scope) (err error) {
	if scope.Project != "" {
		scope.Project, err = absolute(scope.Project)
	}
	return err
}

// withHome expands a ~ that the shell left alone, as in --ro=~/data.
func withHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return os.Getenv("HOME") + path[1:]
	}
	return path
}

func absolute(path string) (string, error) {
	if path = withHome(path); path == "" || !utf8.ValidString(path) {
		return "", fmt.Errorf("the path %q is empty or not UTF-8", path)
	}
	if !filepath.IsAbs(path) {
		here, err := unix.Getwd()
		if err != nil {
			return "", err
		}
		path = here + "/" + path
	}
	// After a symlink, ".." does not mean what cleaning the text would make of it.
	if end := strings.LastIndex(path+"/", "/../") + len("/.."); end >= len("/..") {
		dir, err := filepath.EvalSymlinks(path[:end])
		return filepath.Join(dir, path[end:]), err
	}
	return filepath.Clean(path), nil
}

func isInside(dir, project string) bool {
	dir, _ = absolute(dir)
	project, _ = filepath.EvalSymlinks(project)
	relative, err := filepath.Rel(project, dir)
	return err == nil && filepath.IsLocal(relative)
}

// A list is a flag that can be repeated. That of pflag takes 4 KiB to print its default.
type list []string

func (l *list) Set(text string) error {
	*l = append(*l, text)
	return nil
}

func (l *list) String() string { return strings.Join(*l, ",") }
func (*list) Type() string     { return "stringArray" } // by which cobra knows that it can be repeated

// A duration is a flag such as 30s or 1h15m. A bare number counts seconds.
type duration time.Duration

func (d *duration) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("expected a time such as 500ms, 30s or 5m")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "DURATION" }

// milliseconds rounds up, since zero would mean no limit.
func (d *duration) milliseconds() int64 {
	if *d == 0 {
		return 0
	}
	return max(time.Duration(*d).Milliseconds(), 1)
}
