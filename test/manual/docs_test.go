package manual

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	h.Must(t, err)
	return string(content)
}

// example returns a page's first block in that language.
func example(t *testing.T, page, language string) string {
	_, block, _ := strings.Cut(read(t, h.Checkout(t)+"/"+page), "```"+language+"\n")
	block, _, found := strings.Cut(block, "```")
	h.Equal(t, found, true)
	return block
}

func TestTheExampleInTheReadme(t *testing.T) {
	h.Need(t, "curl", "curl")
	h.Need(t, "python3", "python3")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		h.Must(t, err)
		_, port, _ := net.SplitHostPort(free.Addr().String())
		h.Must(t, free.Close())
		script, want := "exec 2>&1\n", ""
		for line := range strings.Lines(strings.NewReplacer("/home/you", e.Home, "18765", port).Replace(example(t, "README.md", "console"))) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script += command
			} else {
				want += line
			}
		}
		e.Write("~/.ssh/id_test", "canary")
		e.Outside("git init -q && opty doctor").OK()
		h.Equal(t, e.Outside(script).OK().Stdout, want)
	})
}

func TestTheClientOnTheProtocolPage(t *testing.T) {
	h.Need(t, "python3", "python3")
	e := h.New(t)
	e.Opty("policy").OK()
	output := e.Exec(e.Command("python3", "-c", example(t, "docs/protocol.md", "python"))).OK().Stdout
	h.Contains(t, output, `started b'{"id":"pty_`, "output b'hello", `exit b'{"result":"success"`)
}

func TestTheProtocolPageHasEveryOperationAndField(t *testing.T) {
	top := h.Checkout(t)
	// The page leaves the fields of `--json` to the pages of those commands.
	pages := read(t, top+"/docs/protocol.md") + read(t, top+"/docs/history.md") + read(t, top+"/docs/held.md")
	// These pass only between opty's own programs.
	internal := []string{"trustSettings", "runFlags"}
	sources, _ := filepath.Glob(top + "/internal/api/*.go")
	names := 0
	for _, source := range sources {
		for _, match := range regexp.MustCompile(`(?:Op\w+ += |json:)"(\w+)`).FindAllStringSubmatch(read(t, source), -1) {
			if names++; !strings.Contains(pages, "`"+match[1]+"`") && !slices.Contains(internal, match[1]) {
				t.Errorf("docs/protocol.md lacks %s, from %s", match[1], filepath.Base(source))
			}
		}
	}
	h.Equal(t, names > 100, true)
}

func TestLinks(t *testing.T) {
	top := h.Checkout(t)
	pages, _ := filepath.Glob(top + "/docs/*.md")
	for _, page := range pages {
		h.Contains(t, read(t, top+"/README.md"), "(docs/"+filepath.Base(page)+")")
	}
	for _, page := range append(pages, top+"/README.md") {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			content, err := os.ReadFile(target)
			if err != nil || link[2] != "" && !slices.Contains(anchors(string(content)), link[2]) {
				t.Errorf("%s has a link that leads nowhere: %s", filepath.Base(page), link[0])
			}
		}
	}
}

func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
