package gitconfig

import (
	"fmt"
	"strings"
)

var (
	escapeSubsection = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	escapeValue      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`, "\b", `\b`)
)

// Format returns a file from which git reads the same entries in the same
// order. It leaves out any entry that git's syntax cannot express.
func Format(entries []Entry) []byte {
	var out []byte
	current := ""
	for _, e := range entries {
		if !expressible(e) {
			continue
		}
		_, _, name := splitKey(e.Key)
		if header := headerOf(e.Key); header != current {
			out, current = append(out, header...), header
		}
		out = fmt.Appendf(out, "\t%s = \"%s\"\n", name, escapeValue.Replace(e.Value))
	}
	return out
}

func headerOf(key string) string {
	section, middle, _ := splitKey(key)
	if middle != "." {
		section += ` "` + escapeSubsection.Replace(middle[1:len(middle)-1]) + `"`
	}
	return "[" + section + "]\n"
}

func expressible(e Entry) bool {
	section, middle, name := splitKey(e.Key)
	return isWord(section) && isWord(name) && isLetter(name[0]) &&
		!strings.ContainsAny(middle, "\n\x00") && !strings.Contains(e.Value, "\x00")
}

// splitKey returns the subsection with the dots around it, which tells an empty
// one ("..") from none (".").
func splitKey(key string) (section, middle, name string) {
	first, last := strings.IndexByte(key, '.'), strings.LastIndexByte(key, '.')
	if first < 0 {
		return "", "", key
	}
	return key[:first], key[first : last+1], key[last+1:]
}

func isWord(s string) bool {
	for i := range len(s) {
		if !isKeyChar(s[i]) {
			return false
		}
	}
	return s != ""
}
