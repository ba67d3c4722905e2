// Package modes knows the settings that a program makes in a terminal: how to
// record them, how to make them again in another terminal, and how to undo them.
//
// Every start of opty links this package, so its tables are static data.
package modes

// A Mode is a DEC private mode or an ANSI mode: an index into the table.
type Mode uint8

// These modes affect the emulated screen, or other settings.
const (
	Alternate Mode = iota
	Origin
	Wrap
	Insert
	Newline
	Keypad
	SideMargins
	blink
)

type trait uint16

const (
	ansi        trait = 1 << iota // set by CSI n h, without the question mark
	initiallyOn                   // and otherwise off
	soft                          // a soft reset (DECSTR) resets it, as in xterm
	// reported modes are those that DECRQM admits to. A program that is told of
	// another, such as 2048, would rely on it even while nobody is attached.
	reported
	// A preference starts as the person configured it. It is left alone unless the
	// program chose a value, and only XTSAVE and XTRESTORE can undo that choice.
	preference
	neverReplayed // only undone

	// The modes of one group replace each other.
	mouseTracking
	mouseEncoding
	functionKeys
	groups = mouseTracking | mouseEncoding | functionKeys
)

// table lists the modes that are state. The frequent ones come early, for Lookup.
//
// It leaves out those that act (3 clears and resizes, 1048 saves the cursor), that
// change the terminal's language (2, 38), and that concern its window, selection,
// printer or log.
var table = [...]struct {
	number uint16
	traits trait
}{
	Alternate:   {1049, reported},
	Origin:      {6, reported | soft},
	Wrap:        {7, reported | soft | initiallyOn},
	Insert:      {4, ansi | reported | soft},
	Newline:     {20, ansi},
	Keypad:      {66, reported | soft},
	SideMargins: {69, soft},
	blink:       {12, preference | soft},

	{25, reported | soft | initiallyOn}, // the cursor shows
	{2026, neverReplayed},               // synchronized output would hold back the redraw
	{2004, reported},                    // bracketed paste
	{1, reported | soft},                // application cursor keys
	{5, reported},                       // reverse video
	{8, initiallyOn},                    // keys repeat
	{12, ansi | initiallyOn},            // no local echo
	{42, 0},                             // national character sets

	{2, ansi | soft | neverReplayed}, // a locked keyboard could not detach
	{5522, neverReplayed},            // a paste would let the program read the clipboard

	{9, mouseTracking | reported},
	{1000, mouseTracking | reported},
	{1001, mouseTracking | neverReplayed}, // xterm stalls until the program answers a click
	{1002, mouseTracking | reported},
	{1003, mouseTracking | reported},
	{1005, mouseEncoding | reported},
	{1006, mouseEncoding | reported},
	{1015, mouseEncoding | reported},
	{1016, mouseEncoding},

	{1004, reported}, // reports of focus
	{2031, 0},        // reports of the colour scheme
	{2048, 0},        // reports of the size
	{7727, 0},        // application escape key
	{9001, 0},        // Win32 key events

	// xterm's help for readline: three mouse buttons, and two ways to paste.
	{2001, 0}, {2002, 0}, {2003, 0}, {2005, 0}, {2006, 0},

	{4, preference},           // smooth scrolling
	{41, preference},          // a tab wraps
	{45, preference | soft},   // backspace wraps
	{1045, preference | soft}, // and past the start of the line
	{67, preference},          // the backspace key sends BS
	{80, preference},          // sixels do not scroll
	{1070, preference},        // each image has its own colours
	{8452, preference},        // the cursor ends right of an image
	{1007, preference},        // the wheel sends cursor keys
	{1010, preference},        // output scrolls to the bottom
	{1011, preference},        // a key scrolls to the bottom
	{1034, preference},        // Meta sets the eighth bit
	{1035, preference},        // NumLock is a modifier
	{1036, preference},        // Meta sends ESC
	{1037, preference},        // Delete sends DEL
	{1039, preference},        // Alt sends ESC
	{1042, preference},        // the bell marks the window
	{1043, preference},        // the bell raises the window
	{2027, preference},        // widths go by grapheme cluster

	{1050, functionKeys | preference},
	{1051, functionKeys | preference},
	{1052, functionKeys | preference},
	{1053, functionKeys | preference},
	{1060, functionKeys | preference},
	{1061, functionKeys | preference},
}

const count = Mode(len(table))

// Lookup finds a mode by its number.
func Lookup(private bool, number int) (m Mode, found bool) {
	if private && (number == 47 || number == 1047) {
		return Alternate, true
	}
	for m := range count {
		if int(table[m].number) == number && m.is(ansi) != private {
			return m, true
		}
	}
	return 0, false
}

// Reported says whether a program that asks about m is told its value.
func (m Mode) Reported() bool { return m.is(reported) }

func (m Mode) is(t trait) bool { return table[m].traits&t != 0 }

func (m Mode) group() trait { return table[m].traits & groups }
