package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/pathname"
)

// The index is a bbolt database with these buckets. Numbers in keys are big-endian, and each
// value ends with the CRC-32C of its key and itself.
const (
	metaBucket    = "meta"    // "meta": a meta as JSON
	nodesBucket   = "nodes"   // directory, NUL, base name: a node
	heldBucket    = "held"    // name: a node
	notedBucket   = "noted"   // a class (see classOf), name: nothing
	chunksBucket  = "chunks"  // sum: a place
	entriesBucket = "entries" // ID: an entry as JSON
	changesBucket = "changes" // ID, name: two nodes
)

var buckets = []string{metaBucket, nodesBucket, heldBucket, notedBucket, chunksBucket, entriesBucket, changesBucket}

// boltOptions leave syncing to the flusher. A commit then outlasts a killed supervisor, but
// perhaps not a loss of power. The map is large so that it need not be moved while it grows.
var boltOptions = bolt.Options{NoSync: true, NoGrowSync: true, NoStatistics: true, InitialMmapSize: 256 << 20}

var errDamaged = errors.New("this project's history is damaged")

// meta is all that a store has only one of.
type meta struct {
	// GitDir is the name of a git directory outside the project, and Ignore the user's patterns.
	GitDir, Ignore []byte
	Budget         int64
	// Writer is the store value that made the latest checkpoint. It is empty before the first.
	Writer string
	// Saved is about when that was.
	Saved time.Time
	// Names and Entries count those, and LastID is the latest entry's.
	Names, Entries, LastID int64
	// Packs has the committed length of each pack. Chunks are added to LastPack.
	Packs    map[uint32]int64
	LastPack uint32
	// Irreducible is set if the pinned checkpoints alone exceed the budget. Collecting is futile below it.
	Irreducible int64
	// Undoing is the entry that an undo has begun to restore.
	Undoing int64
}

// An index is a store while it is locked and in a transaction.
type index struct {
	*Store
	meta
	db *bolt.DB
	tx *bolt.Tx
	// stored is the meta as last committed, and written says that a bucket has changed since.
	stored  []byte
	written bool
	packs   packs
}

// shield turns a panic into an error. Bbolt panics on a damaged page, as does unseal.
func shield(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w (%v)", errDamaged, cause)
		}
	}()
	return work()
}

// openDB leaves no descriptor, and so no lock, behind if bbolt panics.
func openDB(path string) (db *bolt.DB, err error) {
	options, file := boltOptions, (*os.File)(nil)
	options.OpenFile = func(name string, flag int, perm os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, perm)
		return file, err
	}
	options.Timeout = 1 // the store's own lock is held, so there is nobody to wait for
	defer func() {
		if db == nil {
			filelock.Release(file)
		}
	}()
	db, err = bolt.Open(path, 0o600, &options)
	if _, isSystem := errors.AsType[*fs.PathError](err); err != nil && !isSystem && !isOurFault(err) {
		err = fmt.Errorf("%w (%w)", errDamaged, err)
	}
	return db, err
}

// replaceDB fills a new database, and then gives it the path.
func replaceDB(path string, fill func(*bolt.DB) error) error {
	_ = os.Remove(path + ".new")
	defer os.Remove(path + ".new")
	db, err := openDB(path + ".new")
	if err != nil {
		return err
	}
	if err := cmp.Or(fill(db), db.Close()); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func makeBuckets(db *bolt.DB) error {
	return db.Update(func(tx *bolt.Tx) (err error) {
		for _, name := range buckets {
			_, failure := tx.CreateBucket([]byte(name))
			err = cmp.Or(err, failure)
		}
		return err
	})
}

func openIndex(s *Store) (_ *index, err error) {
	x := &index{Store: s, meta: meta{Packs: map[uint32]int64{}}}
	x.packs.index = x
	if !s.Has(s.project) {
		err = replaceDB(s.dir+"/index", makeBuckets)
	}
	if err == nil {
		x.db, err = openDB(s.dir + "/index")
	}
	if err != nil {
		return nil, err
	}
	err = shield(func() (err error) {
		if x.tx, err = x.db.Begin(true); err == nil && !s.pagesChecked.Load() {
			err = checkPages(x.tx)
			s.pagesChecked.Store(err == nil)
		}
		if err == nil {
			if x.stored = bytes.Clone(x.get(metaBucket, []byte("meta"))); x.stored != nil {
				err = json.Unmarshal(x.stored, &x.meta)
			}
		}
		return err
	})
	if err != nil {
		x.close()
		return nil, err
	}
	return x, nil
}

// checkPages finds a page that claims to reach past the end. To replace one, bbolt would list
// all the billions of pages that a damaged length can claim, and run out of memory.
func checkPages(tx *bolt.Tx) error {
	count := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 0; id < count; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if id += page.OverflowCount; id >= count {
			return fmt.Errorf("%w (page %d is too long)", errDamaged, page.ID)
		}
	}
	return nil
}

// commit makes all so far last, and begins another transaction.
func (x *index) commit() error {
	if err := x.packs.finish(); err != nil {
		return err
	}
	data, err := json.Marshal(x.meta)
	if err != nil || !x.written && bytes.Equal(data, x.stored) {
		return err
	}
	x.put(metaBucket, []byte("meta"), bytes.Clone(data))
	if err := x.tx.Commit(); err != nil {
		return err
	}
	x.stored, x.written = data, false
	x.flusher.later(append(x.packs.committed(), x.dir+"/index"))
	x.tx, err = x.db.Begin(true)
	return err
}

func (x *index) close() {
	if x.packs.close(); x.tx != nil {
		_ = x.tx.Rollback()
	}
	_ = x.db.Close()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func unseal(key, sealed []byte) []byte {
	end := len(sealed) - crc32.Size
	if end < 0 || checksum(key, sealed[:end]) != binary.BigEndian.Uint32(sealed[end:]) {
		panic("a record of its index has a wrong checksum")
	}
	return sealed[:end]
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// get returns nil or memory that is valid until the transaction's end.
func (x *index) get(bucket string, key []byte) []byte {
	if sealed := x.tx.Bucket([]byte(bucket)).Get(key); sealed != nil {
		return unseal(key, sealed)
	}
	return nil
}

// put takes over the value. Many keys must be put in order, or bbolt takes quadratic time.
func (x *index) put(bucket string, key, value []byte) {
	b := x.tx.Bucket([]byte(bucket))
	b.FillPercent, x.written = 0.9, true
	must(b.Put(key, binary.BigEndian.AppendUint32(value, checksum(key, value))))
}

func (x *index) delete(bucket string, key []byte) {
	x.written = true
	must(x.tx.Bucket([]byte(bucket)).Delete(key))
}

// each yields the records with a prefix, from a suffix on, without that prefix. The bucket
// must not change meanwhile.
func (x *index) each(bucket string, prefix []byte, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		cursor := x.tx.Bucket([]byte(bucket)).Cursor()
		for key, sealed := cursor.Seek(append(slices.Clip(prefix), from...)); key != nil && bytes.HasPrefix(key, prefix); key, sealed = cursor.Next() {
			if !yield(string(key[len(prefix):]), unseal(key, sealed)) {
				return
			}
		}
	}
}

// keyOf keeps the names of one directory together.
func keyOf(name string) (bucket, key string) {
	if isHeld(name) {
		return heldBucket, name
	}
	dir, base := split(name)
	return nodesBucket, dir + "\x00" + base
}

// node returns that of the latest checkpoint.
func (x *index) node(name string) node {
	bucket, key := keyOf(name)
	n, _ := readNode(x.get(bucket, []byte(key)))
	return n
}

// children yields the base names and nodes in a directory.
func (x *index) children(dir string) iter.Seq2[string, node] { return x.nodes(nodesBucket, dir+"\x00") }

func (x *index) nodes(bucket, prefix string) iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		for key, data := range x.each(bucket, []byte(prefix), "") {
			if n, _ := readNode(data); !yield(key, n) {
				return
			}
		}
	}
}

// Names are noted by class, so that they can be found without a walk. A class is the reason
// that a node is left out, or one of these.
const (
	partialClass reason = 100 + iota
	linkedClass
)

func classOf(n node) reason {
	switch {
	case n.left != saved:
		return n.left
	case n.has(partial):
		return partialClass
	case n.has(linked):
		return linkedClass
	}
	return saved
}

func (x *index) noted(class reason) (names []string) {
	for name := range x.each(notedBucket, []byte{byte(class)}, "") {
		names = append(names, name)
	}
	return names
}

func (x *index) hasNoted(class reason) bool {
	for range x.each(notedBucket, []byte{byte(class)}, "") {
		return true
	}
	return false
}

// update makes the changes' later nodes the latest checkpoint's.
func (x *index) update(changes []*change) {
	type record struct {
		bucket, key string
		value       []byte // nil to delete
	}
	records := make([]record, 0, len(changes))
	for _, c := range changes {
		bucket, key := keyOf(c.name)
		if !c.before.exists() {
			x.Names++
		}
		if c.after.exists() {
			records = append(records, record{bucket, key, c.after.appendTo(make([]byte, 0, 48+len(c.after.content)))})
		} else {
			records, x.Names = append(records, record{bucket, key, nil}), x.Names-1
		}
		was, is := classOf(c.before), classOf(c.after)
		if was != is && was != saved {
			records = append(records, record{notedBucket, string([]byte{byte(was)}) + c.name, nil})
		}
		if was != is && is != saved {
			records = append(records, record{notedBucket, string([]byte{byte(is)}) + c.name, []byte{}})
		}
	}
	slices.SortFunc(records, func(a, b record) int { return strings.Compare(a.key, b.key) })
	for _, r := range records {
		if r.value == nil {
			x.delete(r.bucket, []byte(r.key))
		} else {
			x.put(r.bucket, []byte(r.key), r.value)
		}
	}
}

// roots returns the names beneath which all others are.
func (x *index) roots() []string {
	if len(x.GitDir) == 0 {
		return []string{"."}
	}
	return []string{".", string(x.GitDir)}
}

func (x *index) isRoot(name string) bool { return name == "." || name == string(x.GitDir) }

// covers reports whether a name is beneath a root.
func (x *index) covers(name string) bool {
	return name[0] == '.' || len(x.GitDir) > 0 && pathname.Within(name, string(x.GitDir))
}
