package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shells has the dialects in which to read each shell's script. What sh is
// varies between hosts, and one text can hold different commands in the two.
var shells = map[string][]syntax.LangVariant{
	"sh":   {syntax.LangBash, syntax.LangPOSIX},
	"ash":  {syntax.LangBash, syntax.LangPOSIX},
	"dash": {syntax.LangPOSIX},
	"bash": {syntax.LangBash},
	"zsh":  {syntax.LangZsh},
	"ksh":  {syntax.LangMirBSDKorn},
	"mksh": {syntax.LangMirBSDKorn},
}

// shellScript finds the script among a shell's arguments, and its parameters from $0 on.
func shellScript(args []word, input string) (script string, params []word, ok bool) {
	inline := false
	for len(args) > 0 && strings.IndexAny(args[0].text, "-+") == 0 {
		option, values := args[0].text, 0
		if option == "-" || option == "--" {
			args = args[1:]
			break
		}
		if option == "--rcfile" || option == "--init-file" || option == "--emulate" {
			values = 1
		} else if !strings.HasPrefix(option, "--") {
			inline = inline || strings.Contains(option, "c")
			values = strings.Count(option, "o") + strings.Count(option, "O")
		}
		args = skip(args, 1+values)
	}
	if inline && len(args) > 0 {
		return args[0].text, args[1:], true
	}
	return input, nil, input != ""
}

type reading struct {
	text, params string
	dialect      syntax.LangVariant
}

func (c *collector) script(text string, dialects []syntax.LangVariant, params []word) {
	understood := true
	for _, dialect := range dialects {
		// Both dialects find a nested script, which would double the work at each level.
		r := reading{text, joinTyped(params), dialect}
		if c.size += len(r.text) + len(r.params); c.read[r] {
			continue
		}
		c.read[r] = true
		file, err := syntax.NewParser(syntax.Variant(dialect)).Parse(strings.NewReader(text), "")
		if err != nil {
			// A shell runs the lines before the error, and may accept what the parser does not.
			understood = false
			continue
		}
		source{text, params}.walk(file, c)
	}
	if !understood {
		c.add(text)
		for _, piece := range pieces(text) {
			c.command(piece, "")
		}
	}
}

// A source is a script with the parameters that it was given.
type source struct {
	text   string
	params []word
}

func (s source) walk(file *syntax.File, c *collector) {
	syntax.Walk(file, func(node syntax.Node) bool {
		if c.size > maxText {
			c.overrun = true
			return false
		}
		if stmt, ok := node.(*syntax.Stmt); ok {
			c.command(s.words(stmt.Cmd), s.input(stmt))
		}
		return true
	})
}

// words returns nothing for a compound command.
func (s source) words(command syntax.Command) (words []word) {
	switch command := command.(type) {
	case *syntax.CallExpr:
		for _, arg := range command.Args {
			words = append(words, s.fields(arg)...)
		}
	case *syntax.DeclClause:
		words = append(words, literal(command.Variant.Value))
		for _, arg := range command.Args {
			words = append(words, word{s.of(arg), s.of(arg)})
		}
	}
	return words
}

func (s source) input(stmt *syntax.Stmt) (input string) {
	for _, r := range stmt.Redirs {
		if r.Hdoc != nil {
			input = s.hereDocument(r)
		} else if r.Op == syntax.WordHdoc {
			input = s.word(r.Word).text
		}
	}
	return input
}

func (s source) hereDocument(r *syntax.Redirect) string {
	if strings.ContainsAny(s.of(r.Word), `'"\`) {
		return r.Hdoc.Lit()
	}
	text, _ := s.unquote(r.Hdoc.Parts, "$`\\")
	return text
}

func (s source) of(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(s.text))
	return s.text[min(int(node.Pos().Offset()), end):end]
}

var (
	dropQuotes = strings.NewReplacer("\\\n", "", `\`, "", `'`, "", `"`, "")
	keywords   = strings.Fields("! { } if then elif else fi while until do done esac coproc")
)

// pieces guesses at the commands in a text without parsing it.
func pieces(text string) (commands [][]word) {
	isOperator := func(r rune) bool { return strings.ContainsRune(";&|()`\n", r) }
	for piece := range strings.FieldsFuncSeq(dropQuotes.Replace(text), isOperator) {
		var words []word
		for field := range strings.FieldsSeq(piece) {
			if len(words) > 0 || !slices.Contains(keywords, field) && !isAssignment(field) {
				words = append(words, word{field, field})
			}
		}
		if len(words) > 0 {
			commands = append(commands, words)
		}
	}
	return commands
}

func isAssignment(s string) bool {
	name, _, ok := strings.Cut(s, "=")
	return ok && syntax.ValidName(name)
}
