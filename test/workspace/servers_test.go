package workspace

import (
	"path/filepath"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestASecondPostgreSQLRefusesToStart(t *testing.T) {
	dirs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	bin := "PATH=" + filepath.Dir(h.Need(t, append(dirs, "postgres")[0], "postgresql")) + ":$PATH; "
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Inside(bin + "initdb --no-sync -D /tmp/pg").OK()
		id := e.Start(bin + "exec postgres -F -D /tmp/pg -k /tmp")
		e.Opty("wait", id, "--for", "ready to accept").OK()
		e.Inside(bin + `psql -h localhost postgres -c "create table t as select 'kept'"`).OK()

		h.Contains(t, e.Inside(bin+"pg_ctl -D /tmp/pg status").OK().Stdout, "server is running")
		h.Contains(t, e.Inside(bin+"postgres -D /tmp/pg -k /tmp -p 5433").Fails().Stderr, `lock file "postmaster.pid" already exists`)
		h.Contains(t, e.Inside(bin+"psql -h localhost postgres -c 'table t'").OK().Stdout, "kept")
		e.Inside(bin + "pg_ctl -D /tmp/pg stop").OK()
		e.Opty("wait", id).OK()
	})
}

func TestAServerIsFoundByItsPortAndItsName(t *testing.T) {
	h.Need(t, "lsof", "lsof")
	h.Need(t, "ss", "iproute2")
	h.Need(t, "pgrep", "procps")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		id := e.Start("echo $$ >pid; exec python3 -u -m http.server --bind 127.0.0.1 8000")
		e.Opty("wait", id, "--for", "Serving").OK()
		pid := strings.TrimSpace(e.Read("pid"))
		h.Contains(t, e.Inside("ss -ltnp").OK().Stdout, "pid="+pid+",")
		h.Equal(t, e.Inside("pgrep python3").OK().Stdout, pid+"\n")
		h.Equal(t, e.Inside("kill $(lsof -t -i:8000)").OK().Stderr, "")
		e.Opty("wait", id).Exits(143)
	})
}
