package terminal

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

const (
	maxPattern = 500
	// Matching is linear in the text, but also in the compiled pattern, which
	// counted repetitions can make hundreds of times longer than its source.
	maxInstructions = 2500
)

// A pattern matches lines. It is for one goroutine. The nil pattern matches all.
type pattern struct {
	re *regexp.Regexp
	// Every match contains one of the clues, in lower case. Looking for them
	// first is what lets a wait keep up with a flood.
	clues [][]byte
	lower []byte
}

func compile(source string, ignoreCase bool) (*pattern, error) {
	if source == "" {
		return nil, nil
	}
	if utf8.RuneCountInString(source) > maxPattern {
		return nil, fmt.Errorf("pattern is over the limit of %d characters", maxPattern)
	}
	tree, err := syntax.Parse(source, syntax.Perl|choose(ignoreCase, syntax.FoldCase, 0))
	if err != nil {
		return nil, fmt.Errorf("invalid pattern (the syntax is RE2): %w", err)
	}
	if prog, err := syntax.Compile(tree.Simplify()); err != nil || len(prog.Inst) > maxInstructions {
		return nil, errors.New("pattern is over the size limit: use smaller repetition counts")
	}
	re, err := regexp.Compile(choose(ignoreCase, "(?i)", "") + source)
	if err != nil {
		return nil, fmt.Errorf("invalid pattern: %w", err)
	}
	return &pattern{re: re, clues: findClues(tree)}, nil
}

func (p *pattern) match(text []byte) bool {
	return p == nil || !p.rulesOut(text) && p.re.Match(text)
}

func (p *pattern) rulesOut(text []byte) bool {
	if p.clues == nil {
		return false
	}
	lower := append(p.lower[:0], text...)
	p.lower = lower
	for i, b := range lower {
		if b >= utf8.RuneSelf {
			return false // some such characters fold to ASCII
		}
		lower[i] = asciiLower[b]
	}
	return !slices.ContainsFunc(p.clues, func(clue []byte) bool { return bytes.Contains(lower, clue) })
}

var asciiLower = func() (table [utf8.RuneSelf]byte) {
	for b := range table {
		table[b] = byte(choose(b >= 'A' && b <= 'Z', b+'a'-'A', b))
	}
	return table
}()

// findClues returns nil if a match need not contain any fixed text.
func findClues(re *syntax.Regexp) (clues [][]byte) {
	switch re.Op {
	case syntax.OpLiteral:
		if clue := []byte(string(re.Rune)); len(clue) == len(re.Rune) { // ASCII
			return [][]byte{bytes.ToLower(clue)}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return findClues(re.Sub[0])
	case syntax.OpConcat:
		for _, part := range re.Sub {
			if c := findClues(part); c != nil && (clues == nil || len(c[0]) > len(clues[0])) {
				clues = c
			}
		}
	case syntax.OpAlternate:
		for _, branch := range re.Sub {
			c := findClues(branch)
			if c == nil {
				return nil
			}
			clues = append(clues, c...)
		}
	}
	return clues
}
