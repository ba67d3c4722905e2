package relay

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// feed copies our stdin to the session's, until finish is called.
func feed(pipe *os.File) (finish func()) {
	to := int(pipe.Fd())
	if isType(stdin, unix.S_IFREG) {
		// A reading end of our own, to ask afterwards how much is left in the pipe.
		if reader, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", to), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			f := &fileFeed{reader: reader}
			go f.copy(pipe, to)
			return f.giveBack
		}
	}
	go func() {
		defer pipe.Close()
		signal.Ignore(unix.SIGTTIN) // a background job that never reads must not be stopped
		buffer := make([]byte, bufferSize)
		for data := ReadSome(stdin, buffer); len(data) > 0 && WriteAll(to, data) == nil; {
			data = ReadSome(stdin, buffer)
		}
	}()
	return func() {}
}

// A fileFeed gives back to a file what the command did not read of it, so that a
// shell loop over its lines can run opty for each.
type fileFeed struct {
	reader int

	mu     sync.Mutex
	unsent []byte
}

func (f *fileFeed) copy(pipe *os.File, to int) {
	defer pipe.Close()
	_ = unix.SetNonblock(to, true)
	for buffer := make([]byte, bufferSize); ; {
		f.mu.Lock()
		if len(f.unsent) == 0 {
			f.unsent = ReadSome(stdin, buffer)
		}
		n, err := unix.Write(to, f.unsent)
		f.unsent = f.unsent[max(n, 0):]
		f.mu.Unlock()
		if n == 0 || retry(err, to, unix.POLLOUT) != nil {
			return
		}
	}
}

// giveBack keeps the lock, which ends the copying.
func (f *fileFeed) giveBack() {
	f.mu.Lock()
	unread, _ := unix.IoctlGetUint32(f.reader, unix.TIOCINQ)
	_, _ = unix.Seek(stdin, -int64(len(f.unsent))-int64(unread), io.SeekCurrent)
}
