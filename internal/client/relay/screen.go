package relay

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// A screen follows output to know whether a program has taken over the person's terminal.
type screen struct {
	// mode is the one that switched to the alternate screen, or 0. Leaving that blindly would move the cursor.
	mode int
	// hidden is about the cursor, and drew is when that was last moved to another line.
	hidden bool
	drew   time.Time

	// matched is how much of privateMode the output has spelled. Then number is
	// the parameter being read, and named is one before it that means a screen.
	matched, number, named int
	namesCursor            bool
}

const (
	privateMode = "\x1b[?"
	cursorMode  = 25
)

func (a *screen) follow(output []byte) {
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

func (a *screen) step(b byte) {
	const inSequence = len("\x1b[")
	switch {
	case b == privateMode[0]:
		a.matched, a.number, a.named, a.namesCursor = 1, 0, 0, false
	case a.matched < len(privateMode) && b == privateMode[a.matched] && a.number == 0:
		a.matched++
	case a.matched == inSequence && b >= '0' && b <= ';':
		a.number = 1
	case a.matched < len(privateMode):
		if a.matched == inSequence && strings.IndexByte("AFHfd", b) >= 0 {
			a.drew = time.Now()
		}
		a.matched = 0
	case b >= '0' && b <= '9':
		a.number = min(10*a.number+int(b-'0'), 1<<16)
	default:
		a.endParameter(b)
	}
}

func (a *screen) endParameter(b byte) {
	if a.number == 47 || a.number == 1047 || a.number == 1049 {
		a.named = a.number
	}
	if a.namesCursor = a.namesCursor || a.number == cursorMode; a.namesCursor && (b == 'h' || b == 'l') {
		a.hidden = b == 'l'
	}
	if a.named != 0 && b == 'h' {
		a.mode = a.named
	} else if a.named != 0 && b == 'l' {
		a.mode, a.drew = 0, time.Time{}
	}
	if a.number = 0; b != ';' {
		a.matched = 0
	}
}

// leave returns what brings back the main screen.
func (a *screen) leave() string {
	if a.mode == 0 {
		return ""
	}
	return fmt.Sprintf("%s%dl", privateMode, a.mode)
}
