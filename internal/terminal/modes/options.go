package modes

import "fmt"

// Levels of a key option that are not numbers in the protocol.
const (
	Initial  = -1
	Disabled = -2
)

const (
	keyClasses    = 8 // 4 is the "other keys" of modifyOtherKeys
	reservedClass = 5
	maxLevel      = 100
)

// Options are xterm's settings for reporting modifier keys.
type Options struct {
	// Each holds a level less Initial, so that zero is the initial one.
	modify, format [keyClasses]int8
	shift          bool
}

// Modify carries out XTMODKEYS for a class of keys.
func (o *Options) Modify(class, level int) { setLevel(&o.modify, class, level) }

// Format carries out XTFMTKEYS for a class of keys.
func (o *Options) Format(class, level int) { setLevel(&o.format, class, level) }

// ResetModify carries out XTMODKEYS without parameters.
func (o *Options) ResetModify() { clear(o.modify[:]) }

// ResetFormat carries out XTFMTKEYS without parameters.
func (o *Options) ResetFormat() { clear(o.format[:]) }

// CaptureShift carries out XTSHIFTESCAPE: whether the program gets shifted clicks.
func (o *Options) CaptureShift(capture bool) { o.shift = capture }

func setLevel(levels *[keyClasses]int8, class, level int) {
	if class < keyClasses && class != reservedClass && level <= maxLevel {
		levels[class] = int8(level - Initial)
	}
}

func (o *Options) appendTo(p []byte) []byte {
	for class := range keyClasses {
		if level := o.modify[class] + Initial; level == Disabled {
			p = fmt.Appendf(p, "\x1b[>%dn", class)
		} else if level != Initial {
			p = fmt.Appendf(p, "\x1b[>%d;%dm", class, level)
		}
		if level := o.format[class] + Initial; level != Initial {
			p = fmt.Appendf(p, "\x1b[>%d;%df", class, level)
		}
	}
	if o.shift {
		p = append(p, "\x1b[>1s"...)
	}
	return p
}

// appendInitialOptions names each class, as xterm's reset of all misses some.
func appendInitialOptions(p []byte) []byte {
	for class := range keyClasses {
		if class != reservedClass {
			p = fmt.Appendf(p, "\x1b[>%dm\x1b[>%[1]df", class)
		}
	}
	return append(p, "\x1b[>0s"...)
}
