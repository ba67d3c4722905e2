package policy

import (
	"strings"
	"testing"
)

func TestWhatCountsAsAShell(t *testing.T) {
	for command, want := range map[string]bool{
		"sh": true, "/bin/bash --norc -il": true, "zsh -l": true, "bash -eo pipefail": true, "bash --rcfile x": true, "bash -c true": false, "bash -lc true": false, "sh script": false, "make": false, "": false,
	} {
		if IsShell(strings.Fields(command)) != want {
			t.Errorf("%q: want %v", command, want)
		}
	}
}
