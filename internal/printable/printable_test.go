package printable

import "testing"

func TestNothingControlsTheTerminal(t *testing.T) {
	for got, want := range map[string]string{
		Text("a\x1b]52;c;x\a\n\u009b\u202e\xffé"):      `a\x1b]52;c;x\a\n\u009b\u202e\xffé`,
		Command([]string{"sh", "-c", "it's $x\n", ""}): `sh -c 'it'\''s $x\n' ''`,
		Clip("ééééé", 3) + Clip("abc", 3):              "éé…abc",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
