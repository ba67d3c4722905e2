package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	minMemory  = 4 << 20
	minHistory = 1 << 20
	maxPids    = 1 << 22 // PID_MAX_LIMIT
	minCPUs    = 0.01    // the least quota, 1 ms, in a period of 100 ms
	maxCPUs    = 8192    // the most that a kernel can be built for

	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// Each unit is 1024 times the one before.
var units = []string{"B", "K", "M", "G", "T"}

// ParseSize reads a memory limit such as 512M, 512MiB, 512mb or 1.5G. Every
// unit is binary, and a bare number counts bytes.
func ParseSize(s string) (int64, error) {
	switch size, suffix, ok := readSize(s); {
	case !ok:
		return 0, fmt.Errorf("%q is not a size; expected a number and K, M, G or T, such as 512M or 1.5G", s)
	case size < minMemory && suffix == "":
		return 0, fmt.Errorf("%q has no unit, and that many bytes cannot run anything; expected a size such as 512M or 4G", s)
	case size < minMemory:
		return 0, fmt.Errorf("%q is too small to run anything; expected at least %s", s, FormatSize(minMemory))
	case size >= math.MaxInt64:
		return 0, fmt.Errorf("%q is too large; expected a size such as 512M or 4G", s)
	default:
		return int64(size), nil
	}
}

func readSize(s string) (size float64, suffix string, ok bool) {
	trimmed := strings.TrimSpace(s)
	suffix = strings.TrimLeft(trimmed, digits+".")
	n, err := strconv.ParseFloat(strings.TrimSuffix(trimmed, suffix), 64)
	scale, ok := unitSize(strings.ToUpper(strings.TrimSpace(suffix)))
	return n * scale, suffix, ok && err == nil
}

func unitSize(suffix string) (float64, bool) {
	for i, unit := range units {
		if suffix == "" || suffix == unit || i > 0 && (suffix == unit+"B" || suffix == unit+"IB" || suffix == unit+"I") {
			return math.Pow(1024, float64(i)), true
		}
	}
	return 0, false
}

// FormatSize writes a number of bytes for people, to one decimal: 512M, 1.5G.
func FormatSize(n int64) string {
	size, unit := float64(n), 0
	for math.Round(size*10) >= 10240 && unit < len(units)-1 {
		size, unit = size/1024, unit+1
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + units[unit]
}

// CheckEnv accepts NAME or NAME=VALUE. Its errors leave out the value, which may be a secret.
func CheckEnv(s string) error {
	name, value, _ := strings.Cut(s, "=")
	if !madeOf(name, letters+digits+"_.-") || !madeOf(name[:1], letters+"_") {
		return fmt.Errorf("%q is not the name of a variable; expected NAME or NAME=VALUE", name)
	}
	if strings.Contains(value, "\x00") {
		return fmt.Errorf("the value of %s contains a NUL, which no variable can hold", name)
	}
	return nil
}

// CheckPids accepts a limit on tasks that the kernel can enforce.
func CheckPids(n int64) error {
	if n < 1 || n > maxPids {
		return fmt.Errorf("%d is out of range; expected 1 to %d processes and threads", n, maxPids)
	}
	return nil
}

// CheckCPUs accepts a limit on CPUs that the kernel can enforce.
func CheckCPUs(n float64) error {
	if math.IsNaN(n) || n < minCPUs || n > maxCPUs {
		return fmt.Errorf("%v is out of range; expected %v to %v CPUs", n, minCPUs, maxCPUs)
	}
	return nil
}

// checkProfileName accepts a name that is safe as a file name and a bare TOML key.
func checkProfileName(name string) error {
	if !madeOf(name, bareKeyChars) || name[0] == '-' || len(name) > 64 {
		return fmt.Errorf("%q is not a profile name; expected up to 64 letters, digits, _ and -, with no - first", name)
	}
	return nil
}

func madeOf(s, chars string) bool {
	return s != "" && strings.Trim(s, chars) == ""
}
