package terminal

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"opencode-pty-supervisor/internal/terminal/modes"
)

// spelled lets a test write ^ for CSI.
func spelled(text string) string { return strings.ReplaceAll(text, "^", "\x1b[") }

func stateAfter(output ...string) modes.State {
	term := written(20, 10, output...)
	term.Close()
	return term.modes
}

// watched returns what a watcher gets of output.
func watched(output string) string {
	term := written(20, 10, output)
	term.Close()
	return string(term.tail.read(nil, 0, term.tail.end.pos))
}

// replayed returns s without what a redraw does not bring about: the modes that are
// only undone, and the saved cursor of an alternate screen that is not shown.
func replayed(s modes.State) modes.State {
	for _, n := range []int{1001, 2026, 5522, 2} {
		if mode, _ := modes.Lookup(n != 2, n); s.On(mode) {
			s.Set(mode, false)
		}
	}
	if !s.On(modes.Alternate) {
		s.Set(modes.Alternate, true)
		s.Set(modes.Alternate, false)
	}
	return s
}

// settings returns what a redraw sends between its resets and its painting, and after it.
func settings(s modes.State) string {
	var fresh modes.State
	before := strings.TrimPrefix(string(s.AppendPrologue(nil, true)), string(fresh.AppendPrologue(nil, true)))
	return before + strings.TrimPrefix(string(s.AppendEpilogue(nil)), string(fresh.AppendEpilogue(nil)))
}

func TestSettingsThatARedrawMakes(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"push and pop":          {"^>1u^>3u^>u^>8u^<u", "^>1u^>3u^>0u"},
		"set, add, remove":      {"^=3u^=12;2u^=1;3u^=9;4u", "^=14;1u"},
		"set beneath a push":    {"^=1u^>2u^=8;2u^>4u^<1u", "^=1;1u^>10u"},
		"pop of everything":     {"^=1u^>2u^<2u", ""},
		"full stack":            {"^>1u^>2u" + strings.Repeat("^>4u", 15), "^=2;1u" + strings.Repeat("^>4u", 15)},
		"stack for each screen": {"^>1u^?1049h^<9u^>2u", "^>1u^>2u"},
		"hidden stack":          {"^>1u^?1049h^>2u^?1049l", "^?1049h^>2u^?1049l^>1u"},
		"key options":           {"^>4;2m^>1;0m^>n^>4;1f^>1s^>5;1m^>99;1m", "^>1;0m^>2n^>4;2m^>4;1f^>1s"},
		"key options reset":     {"^>4;2m^>4;m^>1;1m^>1m^>4;1f^>f", ""},
		"all modifiers reset":   {"^>4;2m^>1;1m^>m", ""},
		"reports":               {"^?1004;2031;2048h", "^?1004h^?2031h^?2048h"},
		"ANSI modes":            {"^4;20h^12l", "^4h^20h^12l"},
		"mouse tracking":        {"^?1003h^?1000h", "^?1000h"},
		"order of encodings":    {"^?1016h^?1015h^?1006h^?1005l", "^?1015h^?1016h^?1006h"},
		"preferences":           {"^?2027l^?1007h", "^?1007h^?2027l"},
		"blink after shape":     {"^2 q^?12h", "^2 q^?12h"},
		"shape after blink":     {"^?12h^2 q", "^2 q"},
		"keypad":                {"^?66h", "\x1b="},
		"margins":               {"^2r^?69h^3;9s", "^?69h^2r^3;9s"},
		"side margins end":      {"^?69h^3;9s^?69l", ""},
		"origin with cursor":    {"\x1b7^?6h\x1b8", ""},
		"soft reset":            {"^?1;6;45;1000;2004h^?25l^4h^2;5r^>4;2m^>1u^3 q^!p", "^?2004h^?1000h"},
		"hard reset":            {"^?1000;2027h^>1u^>4;2m\x1bc", ""},
		"not to be replayed":    {"^?3;38;46;1001;1041;2026;5522h^?2l^2h^?u^?4m\x1b]52;c;eA==\a", ""},
	} {
		t.Run(name, func(t *testing.T) { equal(t, settings(stateAfter(spelled(c.output))), spelled(c.want)) })
	}
}

func TestSavedModesAreSpelledOut(t *testing.T) {
	for output, want := range map[string]string{
		"^?2048h^?2048s^?2048l^?2048r": "^?2048h^?2048l^?2048h",
		"^?1;7s^?1h^?7l^?7;1;5r":       "^?1h^?7l^?7h^?1l",
		"^?1002h^?1001s^?1000h^?1001r": "^?1002h^?1000h^?1002h",
		"^?1006s^?1016h^?1006r":        "^?1016h^?1016l",
		"^?47s^?47h^?47r":              "^?47h^?47l",
		"^?1036s^?1036h^?1036r":        "^?1036s^?1036h^?1036r",
		"^?1036h^?1036s^?1036l^?1036r": "^?1036h^?1036l^?1036h",
		"^?4711;1s^?4711;1r":           "^?4711s^?4711r",
	} {
		equal(t, watched(spelled(output)), spelled(want))
	}
}

func TestEveryModeOutlastsTheTail(t *testing.T) {
	output := spelled("^>1u\x1b)0\x0e^?1049h^>31u^>4;2m^?5;1003;1016;2027;2031;2048h^5 q\x1b=^2;9r")
	term := New(20, 10, nil)
	slow := term.Watch()
	early := next(t, slow)
	term.Write([]byte(output))
	flood(term, "qqq\r\n", 3<<20)
	term.Close()

	for w, seen := range map[*Watcher]string{term.Watch(): "", slow: early + spelled("^>2u^?1004;1036h")} {
		replica := written(20, 10, seen)
		mirror(t, w, replica)
		equal(t, replica.modes, stateAfter(output))
		equal(t, replica.Screen().Lines[5], "───")
	}
}

func TestUndoLeavesAFreshTerminal(t *testing.T) {
	var everything strings.Builder
	for n := range 10000 {
		if _, found := modes.Lookup(true, n); found {
			fmt.Fprintf(&everything, "\x1b[?%dh", n)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		term := written(20, 10, everything.String(), anyOutput.Draw(t, "output"))
		term.Close()
		own := spelled("^?1036h^?2027l")
		redraw := string(term.catchUp().redraw(true))
		// DECRC brings back origin mode, so Undo cannot both end it and keep the cursor's place.
		got := stateAfter(own, redraw, spelled("^?1049l^?6l"), modes.Undo(true))
		equal(t, replayed(got), stateAfter(own))
	})
}

func TestUndoKeepsTheScreenAndTheCursor(t *testing.T) {
	output := spelled("^2;3r^2;1Htext")
	equal(t, written(8, 4, output, modes.Undo(false)).Screen(), written(8, 4, output).Screen())
}
