package sandbox

import (
	"errors"
	"hash/fnv"
	"strconv"

	"golang.org/x/sys/unix"
)

// The staging directory holds what guards are made of. It has mode 0 on the
// read-only root, which keeps out all but a nested user namespace.
const (
	staging    = "/.opty"
	emptyFile  = staging + "/empty"
	emptyDir   = staging + "/empty.d"
	deniedFile = staging + "/denied"
	deniedDir  = staging + "/denied.d"
	// pinSite is where the views that hold pins are mounted, and pinCover what hides it.
	pinCover = staging + "/pins"
	pinSite  = pinCover + "/site"
)

func stagedFile(name string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return staging + "/" + strconv.FormatUint(hash.Sum64(), 16)
}

// stage fills the staging directory of the root that is the working directory.
func stage(plan Plan) error {
	err := errors.Join(
		unix.Mkdir("."+staging, 0),
		unix.Mkdir("."+emptyDir, 0o555),
		unix.Mkdir("."+pinCover, 0),
		unix.Mkdir("."+pinSite, 0),
		createFile("."+emptyFile, ""),
		unix.Mkdir("."+deniedDir, 0),
		unix.Mknod("."+deniedFile, unix.S_IFREG, 0),
	)
	for _, m := range plan.Mounts {
		if m.Kind == MountFile {
			err = errors.Join(err, createFile("."+stagedFile(m.Path), m.Source))
		}
	}
	for _, g := range plan.Guards {
		if g.Kind == GuardReplace {
			err = errors.Join(err, createFile("."+stagedFile(g.Path), g.Content))
		}
	}
	return err
}

func createFile(name, content string) error {
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o444)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if n, err := unix.Write(fd, []byte(content)); err != nil || n == len(content) {
		return err
	}
	return unix.ENOSPC
}

func emptyFor(stat *unix.Stat_t) string {
	if isDir(stat) {
		return emptyDir
	}
	return emptyFile
}
