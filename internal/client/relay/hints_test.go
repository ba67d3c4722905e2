package relay

import "testing"

func TestWhatCountsAsDrawing(t *testing.T) {
	for output, want := range map[string]bool{
		"plain\r\n": false, "\x1b[1;31mred\x1b[m\x1b[K": false, "\x1b[?2004h$ ": false, "\x1b[?1049h\x1b[H\x1b[?1049l": false, "\x1b[?25l50%\x1b[?25h": false,
		"\x1b[?1049h": true, "\x1b[?12;25l": true, "frame\n\x1b[2A": true, "\x1b[3;1H": true, "\x1b[3": true,
	} {
		h := Hints{}
		if h.screen.follow([]byte(output)); h.isDrawing() != want {
			t.Errorf("%q: want %v", output, want)
		}
	}
}
