// Package shell lists the commands that an argv would run, for permission rules.
//
// It keeps a rule from being missed through spelling. It is no boundary: what a
// variable, a script file or an interpreter will run is beyond it.
package shell

import (
	"path"
	"slices"
	"strings"
)

// Each level of nesting repeats the text within it, so both need a bound.
const (
	maxDepth = 32
	maxText  = 4 << 20
)

// Resources returns the strings that must all be permitted before argv runs:
// the command as a person would type it, always first; the same with the bare
// name of its program; and likewise every command that it runs in turn, through
// a wrapper such as env or in a shell's script.
//
// A script that does not parse, or is nested beyond reason, yields more rather
// than less: its whole text, and each piece between shell operators, with no
// regard for quoting.
func Resources(argv []string) []string {
	c := collector{seen: map[string]bool{}, read: map[reading]bool{}}
	words := make([]word, len(argv))
	for i, arg := range argv {
		words[i] = literal(arg)
	}
	c.command(words, "")
	if c.overrun {
		for _, arg := range argv {
			for _, piece := range pieces(arg) {
				c.spellings(piece)
			}
		}
	}
	return c.resources
}

type collector struct {
	resources   []string
	seen        map[string]bool
	read        map[reading]bool
	depth, size int
	overrun     bool
}

// command adds a simple command. Its input is the here-document that it reads, if any.
func (c *collector) command(words []word, input string) {
	if len(words) == 0 {
		return
	}
	if c.depth == maxDepth || c.size > maxText {
		c.overrun = true
		return
	}
	c.depth++
	defer func() { c.depth-- }()

	c.spellings(words)
	name, args := path.Base(words[0].text), words[1:]
	if dialects, ok := shells[name]; ok {
		if script, params, ok := shellScript(args, input); ok {
			c.script(script, dialects, params)
		}
		return
	}
	if w, ok := wrappers[name]; ok {
		c.wrapped(w, args, input)
		return
	}
	switch name {
	case "eval":
		c.script(joinText(afterDashes(args)), shells["sh"], nil)
	case "trap":
		if args = afterDashes(args); len(args) > 1 && !strings.HasPrefix(args[0].text, "-") {
			c.script(args[0].text, shells["sh"], nil)
		}
	case "find":
		for _, action := range findActions(args) {
			c.command(action, "")
		}
	}
}

func (c *collector) spellings(words []word) {
	c.add(joinTyped(words))
	if dir, name := path.Split(words[0].text); dir != "" && name != "" {
		c.add(joinTyped(slices.Concat([]word{literal(name)}, words[1:])))
	}
}

func (c *collector) add(resource string) {
	c.size += len(resource)
	if !c.seen[resource] {
		c.seen[resource] = true
		c.resources = append(c.resources, resource)
	}
}

func afterDashes(args []word) []word {
	if len(args) > 0 && args[0].text == "--" {
		return args[1:]
	}
	return args
}
