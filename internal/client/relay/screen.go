package relay

import (
	"bytes"
	"fmt"
)

// An alternateScreen follows output to know whether the person's terminal is on
// its alternate screen. Leaving that blindly would move the cursor.
type alternateScreen struct {
	// mode is the one that switched to it, or 0.
	mode int

	// matched is how much of privateMode the output has spelled. Then number is
	// the parameter being read, and named is one before it that means a screen.
	matched, number, named int
}

const privateMode = "\x1b[?"

func (a *alternateScreen) follow(output []byte) {
	for i := 0; i < len(output); i++ {
		if a.matched == 0 {
			skip := bytes.IndexByte(output[i:], privateMode[0])
			if skip < 0 {
				return
			}
			i += skip
		}
		a.step(output[i])
	}
}

func (a *alternateScreen) step(b byte) {
	switch {
	case b == privateMode[0]:
		*a = alternateScreen{mode: a.mode, matched: 1}
	case a.matched < len(privateMode) && b == privateMode[a.matched]:
		a.matched++
	case a.matched < len(privateMode):
		a.matched = 0
	case b >= '0' && b <= '9':
		a.number = min(10*a.number+int(b-'0'), 1<<16)
	default:
		if a.number == 47 || a.number == 1047 || a.number == 1049 {
			a.named = a.number
		}
		if a.named != 0 && b == 'h' {
			a.mode = a.named
		} else if a.named != 0 && b == 'l' {
			a.mode = 0
		}
		if a.number = 0; b != ';' {
			a.matched = 0
		}
	}
}

// leave returns what brings back the main screen.
func (a *alternateScreen) leave() string {
	if a.mode == 0 {
		return ""
	}
	return fmt.Sprintf("%s%dl", privateMode, a.mode)
}
