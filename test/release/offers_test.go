package release

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// An offer is a command ("opty read"), one of its flags ("opty read --tail") or a
// config key ("config memory").

// hiddenFlags gives the command of each flag that help leaves out.
var hiddenFlags = map[string]string{"host": "opty run"}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	cobraFlag   = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	goFlag      = regexp.MustCompile(`(?m)^  (-\w[\w-]+)`)
	usageFlag   = regexp.MustCompile(`(?m)usage: \S+ \[(--[\w-]+)\]$`)
	markHidden  = regexp.MustCompile(`MarkHidden\("([\w-]+)"\)`)
	configKey   = regexp.MustCompile("`([a-z_]+)`")
)

func (r release) offers(t *testing.T) []string {
	return slices.Concat(listedOffers(t, r.whole), r.hiddenOffers(t), r.configOffers(t))
}

func listedOffers(t *testing.T, bin string) (offers []string) {
	for _, program := range []string{"opty", supervisor, launcher, helper, mcpServer} {
		offers = append(offers, readHelp(t, bin, program)...)
	}
	return offers
}

func readHelp(t *testing.T, bin, command string) []string {
	help := helpOf(t, bin, command, "--help")
	offers := []string{command}
	for _, match := range slices.Concat(cobraFlag.FindAllStringSubmatch(help, -1), usageFlag.FindAllStringSubmatch(help, -1)) {
		for _, flag := range match[1:] {
			if flag != "" {
				offers = append(offers, command+" "+flag)
			}
		}
	}
	for _, match := range goFlag.FindAllStringSubmatch(help, -1) { // package flag takes one dash or two
		offers = append(offers, command+" "+match[1], command+" -"+match[1])
	}
	_, afterUsage, _ := strings.Cut(help, "\nUsage:\n")
	for _, match := range commandLine.FindAllStringSubmatch(afterUsage, -1) {
		offers = append(offers, readHelp(t, bin, command+" "+match[1])...)
	}
	return offers
}

// helpOf ignores the exit status, since two programs answer with an error that holds their usage.
func helpOf(t *testing.T, bin, command, flag string) string {
	words := strings.Fields(command)
	home := t.TempDir()
	cmd := exec.Command(bin+"/"+words[0], append(words[1:], flag)...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "OPTY_SOCKET=" + home + "/socket"}
	output, err := cmd.CombinedOutput()
	if len(output) == 0 {
		t.Fatalf("%s %s printed nothing: %v", command, flag, err)
	}
	return string(output)
}

func (r release) hiddenOffers(t *testing.T) (offers []string) {
	h.Must(t, filepath.WalkDir(r.source, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		code, err := os.ReadFile(path)
		for _, match := range markHidden.FindAllStringSubmatch(string(code), -1) {
			if hiddenFlags[match[1]] == "" {
				t.Errorf("%s hides --%s; add it to hiddenFlags", path, match[1])
			}
			offers = append(offers, hiddenFlags[match[1]]+" --"+match[1])
		}
		return err
	}))
	return offers
}

// configOffers reads the first column of the released docs' table of keys.
func (r release) configOffers(t *testing.T) (offers []string) {
	page, err := os.ReadFile(r.source + "/docs/config.md")
	h.Must(t, err)
	_, table, _ := strings.Cut(string(page), "\n| Key |")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.Lines(table) {
		cell, _, _ := strings.Cut(strings.TrimPrefix(row, "|"), "|")
		for _, match := range configKey.FindAllStringSubmatch(cell, -1) {
			offers = append(offers, "config "+match[1])
		}
	}
	return offers
}

func isHelpFlag(offer string) bool {
	return strings.HasSuffix(offer, " --help") || strings.HasSuffix(offer, " -h")
}

// A pattern that matched nothing would let the other tests pass.
func TestEveryKindOfOfferIsFound(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		h.Contains(t, "\n"+strings.Join(r.offers(t), "\n")+"\n",
			"\nopty setup service --main-process\n", "\nopty read -i\n", "\nopty run --host\n", "\n"+supervisor+" --on-demand\n",
			"\n"+helper+" --relay\n", "\n"+mcpServer+" --version\n", "\nconfig memory\n", "\nconfig host_ports\n", "\nconfig shell\n")
	})
}

func TestHelpStillListsEveryCommandAndFlag(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		today := listedOffers(t, h.Bin)
		for _, offer := range listedOffers(t, r.whole) {
			if !slices.Contains(today, offer) {
				t.Errorf("help no longer lists %s", offer)
			} else if command, ok := strings.CutSuffix(offer, " -h"); ok {
				h.Equal(t, helpOf(t, h.Bin, command, "-h"), helpOf(t, h.Bin, command, "--help"))
			}
		}
	})
}
