package history

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitindex"
	"opencode-pty-supervisor/internal/project"
)

// filesPerWorker is the least work that is worth another goroutine, and maxWorkers leaves the
// rest of a large machine alone.
const filesPerWorker, maxWorkers = 16, 8

// saveAll saves the newest files first, since a command may not wait for all.
func (c *checkpoint) saveAll(files []*finding) error {
	slices.SortFunc(files, func(a, b *finding) int { return cmp.Compare(b.after.modified, a.after.modified) })
	var next atomic.Int64
	work := func() error {
		r := reader{checkpoint: c}
		for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
			if err := r.read(files[i], r.keep); err != nil {
				next.Store(int64(len(files)))
				return err
			}
			c.Progress.saved()
		}
		return nil
	}
	errs := make([]error, min(runtime.GOMAXPROCS(0), maxWorkers, len(files)/filesPerWorker+1))
	var others sync.WaitGroup
	for i := 1; i < len(errs); i++ {
		others.Go(func() { errs[i] = shield(work) })
	}
	errs[0] = shield(work)
	others.Wait()
	return cmp.Or(errs...)
}

// A reader has one goroutine's buffers.
type reader struct {
	*checkpoint
	chunk, block []byte
}

func (r *reader) compress(chunk []byte) []byte {
	r.block = s2.Encode(r.block[:cap(r.block)], chunk)
	return r.block
}

func (r *reader) keep(s sum, chunk []byte) error {
	if _, known := r.packs.find(s); known {
		return nil
	}
	return r.packs.add(s, r.compress(chunk))
}

// errUnread wraps the reasons for which a file is left out.
type errUnread reason

func (e errUnread) Error() string { return reasonTexts[e] }

// read gives each chunk of a file to keep, and completes the finding's node.
func (r *reader) read(f *finding, keep func(sum, []byte) error) error {
	n := &f.after
	err := r.readChunks(f, keep)
	why, isLeftOut := errors.AsType[errUnread](err)
	switch {
	case !isLeftOut:
		return err
	case reason(why) == unreadable && n.isUntouched(f.before) && f.before.left == saved: // only its mode has changed
		n.content, n.meaning = f.before.content, f.before.meaning
	default:
		n.left, n.content = reason(why), ""
	}
	return nil
}

func (r *reader) readChunks(f *finding, keep func(sum, []byte) error) error {
	n := &f.after
	if r.ctx.Err() != nil {
		return errUnread(late)
	}
	var stat unix.Stat_t
	fd, err := nofollow.OpenFD(r.pathOf(f.name), unix.O_RDONLY, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Fstat(fd, &stat)
	}
	now := nodeOf(&stat)
	switch {
	case isOurFault(err):
		return err
	case err != nil && !nofollow.IsGone(err):
		return errUnread(unreadable)
	case !now.isFile() && r.isOvertaken():
		return errUnread(late)
	case !now.isFile(): // an event follows
		*n = node{}
		return nil
	}
	scanned := n.stamp
	if n.mode, n.inode, n.changed = now.mode, now.inode, now.changed; now.size <= scanned.size+chunkSize {
		n.stamp = now.stamp // one that has grown more may not fit the budget
	}
	if !policy.Settled(n.changed) {
		n.flags |= racy
	}

	var sums, whole []byte
	isGitIndex := strings.HasSuffix(f.name, "/index") && r.isInGit(f.name) && n.size <= maxGitIndex
	isExclude := r.isExclude(f.name) && n.size <= chunkSize
	for offset := int64(0); offset < n.size; offset += chunkSize {
		chunk, err := r.readChunk(fd, offset, min(n.size-offset, chunkSize))
		if err != nil {
			return err
		}
		s := sha256.Sum256(chunk)
		if err := keep(s, chunk); err != nil {
			return err
		}
		if sums = append(sums, s[:]...); isGitIndex || isExclude {
			whole = append(whole, chunk...)
		}
	}
	if r.isOvertaken() && (unix.Fstat(fd, &stat) != nil || nodeOf(&stat).stamp != scanned) {
		n.stamp = scanned
		return errUnread(late)
	}
	if n.content, n.meaning = string(sums), gitindex.Digest(whole); isExclude {
		n.meaning = meaningOfExclude(whole)
	}
	return nil
}

func (c *checkpoint) isExclude(name string) bool {
	return strings.HasSuffix(name, "/info/exclude") && c.isInGit(name)
}

// meaningOfExclude is the content that the file would have without the placeholders' patterns.
func meaningOfExclude(text []byte) string {
	if rest := project.WithoutOwnExcludes(text); len(rest) < len(text) {
		s := sha256.Sum256(rest)
		return string(s[:])
	}
	return ""
}

// readChunk returns less than size if the file has just been cut short.
func (r *reader) readChunk(fd int, offset, size int64) ([]byte, error) {
	r.chunk = slices.Grow(r.chunk[:0], int(size))
	for int64(len(r.chunk)) < size {
		n, err := unix.Pread(fd, r.chunk[len(r.chunk):size], offset+int64(len(r.chunk)))
		switch {
		case r.ctx.Err() != nil:
			return nil, errUnread(late)
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, errUnread(unreadable)
		case n == 0:
			return r.chunk, nil
		default:
			r.chunk = r.chunk[:len(r.chunk)+n]
		}
	}
	return r.chunk, nil
}
