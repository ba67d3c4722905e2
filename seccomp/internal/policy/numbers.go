package policy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Names maps the system call numbers of an architecture to their names.
//
// It reads the source of x/sys, whose constants exist for one architecture at
// a time. libseccomp's own list is years behind and differs between machines.
func Names(goarch string) (map[uint32]string, error) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		return nil, fmt.Errorf("find the source of x/sys: %w", err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "zsysnum_linux_"+goarch+".go"))
	if err != nil {
		return nil, err
	}
	names := map[uint32]string{}
	for _, match := range regexp.MustCompile(`SYS_(\w+) += (\d+)`).FindAllStringSubmatch(string(source), -1) {
		number, err := strconv.ParseUint(match[2], 10, 32)
		if err != nil {
			return nil, err
		}
		names[uint32(number)] = strings.ToLower(match[1])
	}
	return names, nil
}
