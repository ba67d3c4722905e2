package deploy

import (
	"os"
	"strings"
	"testing"
)

func TestSliceIsTheTopLevelOne(t *testing.T) {
	if top, err := os.ReadFile("../opencode-pty.slice"); err != nil || string(top) != Slice {
		t.Fatalf("run: cp opencode-pty.slice deploy/ (%v)", err)
	}
}

func TestPathsAreQuotedOrRefused(t *testing.T) {
	for _, text := range []string{SystemService, UserService} {
		if unit, err := Unit(text, "/opt/100% mine/s"); err != nil || !strings.Contains(unit, "\nExecStart=\"/opt/100%% mine/s\"") {
			t.Errorf("%v:\n%s", err, unit)
		}
	}
	if _, err := Unit(SystemService, "/opt/a\nUser=root"); err == nil {
		t.Error("a newline got into a unit")
	}
	if _, err := Profile("/opt/**/s"); err == nil {
		t.Error("a pattern got into the profile")
	}
}
