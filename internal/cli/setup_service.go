package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/deploy"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/socket"
)

const (
	serviceUnit = install.Supervisor + ".service"
	socketUnit  = install.Supervisor + ".socket"
	sliceUnit   = "opencode-pty.slice"
	parentSlice = "opencode.slice"
	// The drop-ins: one for the service, and one for the unit that it is pinned to.
	serviceDropIn = serviceUnit + ".d/opty-setup.conf"
	clientDropIn  = ".d/opty-main-pid.conf"

	// ownMark begins every file that is ours to replace or remove.
	ownMark     = "# Written by `opty setup service`, which will replace it unless this line is removed.\n"
	pinVariable = "OPTY_SUPERVISOR_FLAGS="
)

type serviceFlags struct {
	system, remove, mainProcess bool
	user, clientUnit            string
}

func setupServiceCommand() *cobra.Command {
	var f serviceFlags
	c := &cobra.Command{
		Use:   "service [flags]",
		Short: "Run the supervisor under systemd, with real limits",
		Long: `Install and start a systemd unit for the supervisor, which gives it a cgroup of
its own and so memory, task and CPU limits. By default that is a user unit,
started by its socket. With --system, root installs a system unit for one user.`,
		Example: "  opty setup service\n  sudo opty setup service --system --user NAME",
		Args:    operands(0, 0),
		RunE:    func(*cobra.Command, []string) error { return f.run() },
	}
	flags := c.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.system, "system", false, "use the system unit, not a user unit")
	flags.StringVar(&f.user, "user", "", "with --system: serve the user `NAME` (default: who ran sudo)")
	flags.StringVar(&f.clientUnit, "client-unit", "", "with --system: admit only processes of the service `UNIT`")
	flags.BoolVar(&f.mainProcess, "main-process", false, "with --client-unit: admit only its main process")
	flags.BoolVar(&f.remove, "remove", false, "stop the service, and remove what this command installed")
	return c
}

func (f serviceFlags) run() error {
	switch {
	case !f.system && (f.user != "" || f.clientUnit != ""):
		return errors.New("--user and --client-unit go with --system")
	case f.mainProcess && f.clientUnit == "":
		return errors.New("--main-process goes with --client-unit")
	case f.clientUnit != "" && (!isPlainName(f.clientUnit) || !strings.HasSuffix(f.clientUnit, ".service")):
		return errors.New("--client-unit takes the full name of a service, such as opencode-v2.service")
	case !systemdRuns():
		return errors.New("systemd does not run here. Have your init system start, as root: opencode-pty-supervisor --user NAME --cgroup /sys/fs/cgroup/opencode-pty")
	case f.system && os.Geteuid() != 0:
		return errors.New("--system needs root; run it with sudo")
	case !f.system && !userManagerRuns():
		return errors.New("you have no systemd user manager here. Log in directly rather than through su or sudo, or run: sudo opty setup service --system --user NAME")
	case f.system && f.remove:
		return removeSystemService()
	case f.system:
		return f.installSystemService()
	case f.remove:
		return userManager().uninstall(socketUnit, serviceUnit)
	default:
		return installUserService()
	}
}

// offerUserService offers the user unit where it could work and none is installed.
func offerUserService() error {
	if !systemdRuns() || !userManagerRuns() || os.Getenv("OPTY_SOCKET") != "" {
		return nil
	}
	if path, _ := socket.Path(); path == socket.System || pathExists(userManager().dir+"/sockets.target.wants/"+socketUnit) {
		return nil
	}
	if !confirm("Install a systemd user service, so that sessions get memory, task and CPU limits?") {
		say("for memory, task and CPU limits, run `opty setup service`")
		return nil
	}
	return installUserService()
}

func installUserService() error {
	if path, _ := socket.Path(); path == socket.System {
		return errors.New("the system service already serves you; to change over, first run: sudo opty setup service --system --remove")
	}
	// The manager does not have the shell's environment, and the config must stay where it is.
	settings := ""
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		if value := os.Getenv(name); filepath.IsAbs(value) {
			settings += fmt.Sprintf("Environment=%q\n", name+"="+strings.ReplaceAll(value, "%", "%%"))
		}
	}
	if err := stopIdleSupervisor(); err != nil {
		return err
	}
	m := userManager()
	err := m.install(map[string]string{parentSlice: deploy.ParentSlice, sliceUnit: deploy.Slice, serviceUnit: deploy.UserService, socketUnit: deploy.UserSocket}, settings)
	if err == nil {
		err = m.activate(socketUnit)
	}
	if err != nil {
		return err
	}
	say("the user service is installed, and starts with the first command")
	return printDoctorVerdict()
}

// stopIdleSupervisor makes way for the service, but ends nobody's session.
func stopIdleSupervisor() error {
	var running api.Status
	if (client.Request{Op: api.OpStatus, Params: api.None{}}).Call(&running) != nil {
		return nil
	}
	if running.Sessions > 0 {
		return errors.New("sessions are running, which this would end; wait for them or run `opty shutdown`, and try again")
	}
	conn, _, err := client.Request{Op: api.OpShutdown, Params: api.None{}}.Open(&api.None{})
	if err == nil {
		_, _ = conn.Read() // ends when the supervisor has
		conn.Close()
	}
	return err
}

func (f serviceFlags) installSystemService() error {
	name := cmp.Or(f.user, os.Getenv("SUDO_USER"))
	if !isPlainName(name) {
		return errors.New("name the user to serve with --user NAME")
	}
	// Unlike a static binary, id knows the users of a directory service.
	switch uid, err := exec.Command("id", "-u", "--", name).Output(); {
	case err != nil:
		return fmt.Errorf("there is no user %q", name)
	case string(uid) == "0\n":
		return errors.New("the system unit serves an ordinary user, not root; name one with --user NAME")
	}
	m, settings := systemManager(), "User="+name+"\n"
	if old, _ := os.ReadFile(filepath.Join(m.dir, serviceDropIn)); f.clientUnit == "" && strings.Contains(string(old), pinVariable) {
		return errors.New("the service is pinned to a client; give --client-unit again, or to lift the pin run --remove first")
	}
	if err := m.removeClientDropIns(); err != nil {
		return err
	}
	if f.clientUnit != "" {
		pin := "--client-unit " + f.clientUnit
		if f.mainProcess {
			pin += " --client-pidfile /run/" + strings.TrimSuffix(f.clientUnit, ".service") + ".main-pid"
			if err := m.write(f.clientUnit+clientDropIn, deploy.ClientPIDFile); err != nil {
				return err
			}
		}
		settings += fmt.Sprintf("Environment=%q\n", pinVariable+pin)
	}
	err := m.install(map[string]string{parentSlice: deploy.ParentSlice, sliceUnit: deploy.Slice, serviceUnit: deploy.SystemService}, settings)
	if err == nil {
		err = m.activate(serviceUnit)
	}
	if err != nil {
		return err
	}
	say("the system service now serves " + name)
	if f.mainProcess {
		say("restart " + f.clientUnit + ", so that it writes its process ID")
	}
	return nil
}

func removeSystemService() error {
	m := systemManager()
	if err := errors.Join(m.removeClientDropIns(), m.uninstall(serviceUnit)); err != nil {
		return err
	}
	// While this is there, clients wait for the service.
	return os.RemoveAll(filepath.Dir(socket.System))
}

// isPlainName accepts what needs no quoting in a unit, and no path.
func isPlainName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.@:", r)
	})
}

func pathExists(path string) bool { return unix.Access(path, unix.F_OK) == nil }

func supervisorPath() (string, error) {
	path, err := install.Find(install.Supervisor)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func setupAppArmorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "apparmor",
		Short: "Print the AppArmor profile that Ubuntu 24.04 needs",
		Long: `Print an AppArmor profile that lets this installation's supervisor make user
namespaces, which Ubuntu restricts since 24.04. It is untested on such a host.`,
		Example: "  opty setup apparmor | sudo tee /etc/apparmor.d/opencode-pty\n  sudo apparmor_parser -r /etc/apparmor.d/opencode-pty\n  opty shutdown",
		Args:    operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			supervisor, err := supervisorPath()
			if err != nil {
				return err
			}
			profile, err := deploy.Profile(supervisor)
			if err == nil {
				_, err = fmt.Print(profile)
			}
			return err
		},
	}
}
