package shell

import (
	"strconv"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// A word is one argument of a command.
type word struct {
	text  string // what the program receives, but with expansions left as written
	typed string // how a person would write it
}

func literal(text string) word {
	needsQuotes := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+=./:,@%^~#", r)
	}
	if text == "{}" || text == "[" || text == "]" {
		return word{text, text}
	}
	if text == "" || text[0] == '~' || text[0] == '#' || strings.ContainsFunc(text, needsQuotes) {
		return word{text, "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"}
	}
	return word{text, text}
}

// fields fills in a word that is one of the script's parameters, as in
// sh -c 'exec "$@"' sh touch x.
func (s source) fields(w *syntax.Word) []word {
	found := s.word(w)
	name, isParam := strings.CutPrefix(found.text, "$")
	if !isParam || len(s.params) == 0 || strings.HasPrefix(found.typed, "'") {
		return []word{found}
	}
	name = strings.Trim(name, "{}")
	if name == "@" || name == "*" {
		return s.params[1:]
	}
	if n, err := strconv.Atoi(name); err == nil && 0 <= n && n < len(s.params) {
		return s.params[n : n+1]
	}
	return []word{found}
}

func (s source) word(w *syntax.Word) word {
	text, expands := s.unquote(w.Parts, "")
	if expands {
		return word{text, s.of(w)}
	}
	return literal(text)
}

// unquote removes quoting, and says whether the shell would expand what is
// left. Within quotes, escapable has the characters that a backslash escapes.
func (s source) unquote(parts []syntax.WordPart, escapable string) (text string, expands bool) {
	var out strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			out.WriteString(unescape(part.Value, escapable))
			expands = expands || escapable == "" && (strings.ContainsAny(part.Value, "*?[{") || strings.HasPrefix(part.Value, "~"))
		case *syntax.SglQuoted:
			if part.Dollar {
				out.WriteString(decodeC(part.Value))
			} else {
				out.WriteString(part.Value)
			}
		case *syntax.DblQuoted:
			inner, innerExpands := s.unquote(part.Parts, "$`\\\"")
			out.WriteString(inner)
			expands = expands || innerExpands
		default:
			out.WriteString(s.of(part))
			expands = true
		}
	}
	return out.String(), expands
}

func unescape(s, escapable string) string {
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (escapable == "" || strings.IndexByte(escapable, s[i+1]) >= 0) {
			i++
		}
		out.WriteByte(s[i])
	}
	return out.String()
}

// decodeC decodes the escapes that $'...' shares with Go, and keeps the rest.
func decodeC(s string) string {
	var out []byte
	for s != "" {
		r, multibyte, rest, err := strconv.UnquoteChar(s, '\'')
		switch {
		case err != nil:
			out, rest = append(out, s[0]), s[1:]
		case multibyte:
			out = append(out, string(r)...)
		default:
			out = append(out, byte(r))
		}
		s = rest
	}
	return string(out)
}

func joinText(words []word) string  { return join(words, func(w word) string { return w.text }) }
func joinTyped(words []word) string { return join(words, func(w word) string { return w.typed }) }

func join(words []word, form func(word) string) string {
	parts := make([]string, len(words))
	for i, w := range words {
		parts[i] = form(w)
	}
	return strings.Join(parts, " ")
}

func skip(words []word, n int) []word {
	return words[min(n, len(words)):]
}
