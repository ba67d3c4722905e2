package workspace

import (
	"os"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const (
	state = "~/.local/state/opencode-pty"
	// ordinaryWork uses the home, both temporary directories, a cache and the user's git settings.
	ordinaryWork = `touch ~/.file /tmp/file /var/tmp/file && echo more >>~/.npm/_cacache/entry && mkdir ~/.npm/_cacache/$$ && git commit -q --allow-empty -m work`
)

// heals does each damage to a workspace in use.
func heals(t *testing.T, damages []string, do func(e *h.Env, damage string)) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.npm/_cacache/entry", "")
		for _, damage := range damages {
			e.Shell()
			e.Inside(ordinaryWork).OK()
			do(e, damage)
			if r := e.Inside(ordinaryWork); r.Status != 0 {
				t.Fatalf("after %q: %s", damage, r.Stderr)
			}
		}
	})
}

// A removal is repeated if a spare, being built just then, makes a mount point again.
func TestWhatTheUserDoesToTheStateHeals(t *testing.T) {
	heals(t, []string{
		"rm -rf $s", "rm -rf $s/homes", "rm -rf $s/scratch", "rm -rf $s/homes/*/home", "rm -rf $s/homes/*/caches", "rm -rf $s/homes/*/caches/npm/upper",
		"rm -rf $s/scratch/*/tmp", "rm $s/homes/*/project", "mv $s $s.old", "rm -rf $s/homes/*/home/.config", "rm -rf $s/homes/*/home/code",
		"chmod 0 $s", "chmod 0 $s/homes $s/scratch $s/exposed", "chmod 644 $s/homes/*/home/code", "chmod 0 $s/homes/*",
	}, func(e *h.Env, damage string) {
		e.Outside("s=" + state + "; chmod -R u+rwX $s; until " + damage + "; do :; done").OK()
	})
}

func TestWhatASessionDoesToItsHomeHeals(t *testing.T) {
	heals(t, []string{
		"chmod 644 ~/code", "chmod 0 ~", "chmod 0 /tmp /var/tmp", "chmod 0 ~/.config/git ~/.config ~/.npm",
		"mv ~/.config ~/.old", "mv ~/.npm ~/.npm-old; ln -s /usr ~/.npm", "rm -rf ~/.[a-z]*",
	}, func(e *h.Env, damage string) { e.Inside(damage) })
}

// Its working directory would still lead to the tree, but no guard there could be put back.
func TestASessionThatLosesAWritableTreeIsStopped(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		job := e.Shell()
		e.Outside("rm -rf " + state)
		h.Contains(t, job.Finish().Fails().Stderr, "stopped, because", e.Project+`" is no longer mounted`)

		e.Write("~/data/out/file", "")
		id := e.Start("cat", "--rw", "~/data/out")
		e.Inside("rm -r ~/data").OK()
		h.Contains(t, e.Opty("wait", id).Fails().Stderr, e.Path("~/data/out")+`" is no longer mounted`)
	})
}

func TestWhatCannotHealNamesTheFix(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("cd " + state + " && mv homes old && touch homes").OK()
		h.Contains(t, e.Inside("true").Exits(125).Stderr, e.Path(state)+"/homes is not a directory; remove it")
		e.Outside("rm " + state + "/homes").OK()
		e.Inside("true").OK()
	})
}

func TestCleanRemovesAnyHome(t *testing.T) {
	h.Need(t, "python3", "python3")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("deep.py", "import os\nos.chdir(os.environ['HOME'])\nfor _ in range(3000):\n os.mkdir('dir'); os.chmod('.', 0o500); os.chdir('dir')\nos.chmod('.', 0)")
		canary := e.Write("~/canary/file", "")
		e.Inside("ln -s " + e.Path("~/canary") + " ~/link && python3 deep.py").OK()
		h.Must(t, os.RemoveAll(e.Project))
		gone := e.Project
		e.Project = e.Home
		h.Contains(t, e.Opty("clean", "--project", gone).OK().Stderr, "removed the private home of ~/code/app")
		h.Equal(t, e.Outside("ls -A "+state+"/homes; cat "+canary).OK().Stdout, "")
	})
}
