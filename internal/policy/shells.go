package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

var shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "nu", "pwsh", "elvish", "xonsh"}

// IsShell recognises a shell that reads its commands from its input.
func IsShell(argv []string) bool {
	for i := 1; i < len(argv); i++ {
		switch arg, isLong := argv[i], strings.HasPrefix(argv[i], "--"); {
		case !strings.HasPrefix(arg, "-") || !isLong && strings.Contains(arg, "c"):
			return false
		case arg == "--rcfile" || arg == "--init-file" || !isLong && strings.ContainsAny(arg, "oO"): // these take a value
			i++
		}
	}
	return len(argv) > 0 && slices.Contains(shells, filepath.Base(argv[0]))
}
