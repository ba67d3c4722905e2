package gitconfig

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestEditKeepsTheRestOfTheText(t *testing.T) {
	const host = "# mine\n[core]\n\tbare = false ; why\n[branch \"a\"]\n\tremote = origin\n[x] y = 1"
	for held, want := range map[string]string{
		host + "\n[core]\nhooksPath = \" h#\"":  "# mine\n[core]\n\tbare = false ; why\n\thooksPath = \" h#\"\n[branch \"a\"]\n\tremote = origin\n[x] y = 1\n",
		"[core]\nbare = false\n[x]\ny = 1":      "# mine\n[core]\n\tbare = false ; why\n[x] y = 1\n",
		host + "\ny = 2\n[new \"A\\\"b\"]\nkey": "# mine\n[core]\n\tbare = false ; why\n[branch \"a\"]\n\tremote = origin\n[x]\n\ty = 1\n\ty = 2\n[new \"A\\\"b\"]\n\tkey = true\n",
	} {
		edited, err := Edit([]byte(host), Compare([]byte(host), []byte(held)))
		h.Must(t, err)
		h.Equal(t, string(edited), want)
	}
	_, err := Edit([]byte("[broken"), []Change{{Key: "a.b", New: []string{"c"}}})
	h.Contains(t, fmt.Sprint(err), "syntax error")
}

// An edit either fails, or gives exactly the other file's keys.
func FuzzEdit(f *testing.F) {
	f.Add([]byte("[a]\nb = c\n[d \"e\"]\nf"), []byte("[d \"e\"] f = \"x\\n[core] pager = y\"\n[A]\nB = 1\nb = 2"))
	f.Add([]byte("[a] b = c \\"), []byte("[a.b] c\n[a \"\"] d = \r"))
	f.Add([]byte("A\r"), []byte("[0]A"))
	f.Fuzz(func(t *testing.T, host, held []byte) {
		edited, err := Edit(host, Compare(host, held))
		if err == nil && !maps.EqualFunc(Values(edited), Values(held), slices.Equal) {
			t.Fatalf("got %q", edited)
		}
	})
}
