package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"
)

const bareKeyChars = letters + digits + "_-"

// syntaxError never quotes the line, which may hold a secret.
func syntaxError(path string, data []byte, err error) error {
	problem := printable(strings.TrimPrefix(err.Error(), "toml: "))
	decodeErr, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %s", path, problem)
	}
	number, _ := decodeErr.Position()
	lines := strings.Split(string(data), "\n")
	line := strings.TrimSpace(lines[min(max(number, 1), len(lines))-1])
	key, value, _ := strings.Cut(line, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)

	switch {
	case strings.Contains(problem, "already"):
	case strings.Contains(line, "\r"):
		problem = "a line ends in a lone carriage return; save the file with LF or CRLF line endings"
	case strings.ContainsAny(line, "“”‘’"):
		problem = `typographic quotes; expected plain ones, as in "text"`
	case strings.Contains(line, "\u00a0"):
		problem = "a no-break space; expected a plain one"
	case strings.HasPrefix(line, "[project.") && !strings.ContainsAny(line, `"'`):
		problem = `a path needs quotes, as in [project."~/code/app"]`
	case value == "True" || value == "False":
		problem = "expected true or false in lower case"
	case value != "" && !strings.ContainsAny(value, `"'`) && strings.ContainsAny(value, letters):
		problem = fmt.Sprintf(`not a valid value; text needs quotes, as in "4G" or ["example.com"] (%s)`, problem)
	}
	if madeOf(key, bareKeyChars+".") {
		problem = key + ": " + problem
	}
	return fmt.Errorf("%s:%d: %s", path, number, problem)
}

func expected(want string, value any) error {
	return fmt.Errorf("expected %s, not %s", want, describe(value))
}

func describe(value any) string {
	switch value := value.(type) {
	case string:
		return "a string"
	case int64, float64:
		return "a number"
	case bool:
		return strconv.FormatBool(value)
	case []any:
		return "a list"
	case map[string]any:
		return "a section"
	case repeatedSection:
		return "a section in double brackets"
	}
	return "a date or time"
}

func unknownKey(key string, known []string) error {
	nearest, least := "", min(len(key)/3+1, 3)+1
	for _, candidate := range known {
		if d := distance(strings.ToLower(key), candidate); d < least {
			nearest, least = candidate, d
		}
	}
	if nearest == "" {
		return fmt.Errorf("unknown key; expected one of: %s", strings.Join(known, ", "))
	}
	return fmt.Errorf("unknown key; did you mean %s?", nearest)
}

// distance counts the insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// keyString writes a dotted key in TOML.
func keyString(key []string) string {
	parts := make([]string, len(key))
	for i, part := range key {
		if parts[i] = part; !madeOf(part, bareKeyChars) {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// quote writes a TOML string, which lacks some of the escapes of strconv.Quote.
func quote(s string) string {
	return `"` + printable(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s)) + `"`
}

func printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		switch {
		case unicode.IsPrint(r):
			out.WriteRune(r)
		case r <= 0xffff:
			fmt.Fprintf(&out, `\u%04X`, r)
		default:
			fmt.Fprintf(&out, `\U%08X`, r)
		}
	}
	return out.String()
}
