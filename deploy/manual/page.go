package main

import (
	_ "embed"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The pages are written as roff directly. Cobra's own generator reads help texts as
// Markdown, which drops the * of a rule and the \ of an escape.

var (
	// overview has the sections that only opty(1) has.
	//go:embed overview.roff
	overview string
	//go:embed opencode-pty-supervisor.1
	supervisorPage []byte
)

// writePages writes the page of a command, and of each one beneath it.
func writePages(c *cobra.Command, dir string) error {
	for _, sub := range c.Commands() {
		if err := writePages(sub, dir); err != nil {
			return err
		}
	}
	return os.WriteFile(dir+"/"+pageName(c)+".1", []byte(pageOf(c)), 0o644)
}

func pageName(c *cobra.Command) string { return strings.ReplaceAll(c.CommandPath(), " ", "-") }

func pageOf(c *cobra.Command) string {
	c.InitDefaultHelpFlag()
	name := pageName(c)
	page := fmt.Sprintf(".TH %s 1 \"\" opty \"opty manual\"\n.nh\n.ad l\n", strings.ToUpper(name))
	page += ".SH NAME\n" + line(name+" - "+c.Short)
	page += ".SH SYNOPSIS\n" + synopsis(c)
	page += ".SH DESCRIPTION\n" + description(c)
	if c.HasSubCommands() {
		page += ".SH COMMANDS\n" + commands(c)
	}
	page += ".SH OPTIONS\n" + options(c)
	if c.Example != "" {
		page += ".SH EXAMPLES\n" + verbatim(c.Example)
	}
	if !c.HasParent() {
		return page + overview
	}
	return page + ".SH SEE ALSO\n.BR " + line(pageName(c.Parent())+" (1)")
}

func synopsis(c *cobra.Command) string {
	var forms []string
	if c.Runnable() {
		forms = append(forms, line(c.UseLine()))
	}
	if c.HasSubCommands() {
		forms = append(forms, line(c.CommandPath()+" COMMAND"))
	}
	return strings.Join(forms, ".br\n")
}

// description fills the paragraphs of a help text, except those that are indented.
func description(c *cobra.Command) string {
	if c.Long == "" {
		return line(c.Short + ".")
	}
	var paragraphs []string
	for paragraph := range strings.SplitSeq(strings.Trim(c.Long, "\n"), "\n\n") {
		if strings.HasPrefix(paragraph, "\t") {
			paragraphs = append(paragraphs, ".RS\n"+verbatim(paragraph)+".RE\n")
		} else {
			paragraphs = append(paragraphs, line(strings.ReplaceAll(paragraph, "\n", " ")))
		}
	}
	return strings.Join(paragraphs, ".PP\n")
}

func commands(c *cobra.Command) (roff string) {
	group := ""
	for _, sub := range c.Commands() {
		if sub.GroupID != group && sub.GroupID != "" {
			group = sub.GroupID
			roff += ".SS " + line(group)
		}
		roff += ".TP\n.BR " + line(pageName(sub)+" (1)") + line(sub.Short+".")
	}
	return roff
}

func options(c *cobra.Command) (roff string) {
	c.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		value, usage := pflag.UnquoteUsage(flag)
		if flag.Value.Type() == "string" && flag.DefValue != "" {
			usage += " (default: " + flag.DefValue + ")"
		}
		roff += fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s", escapes.Replace(names), escapes.Replace(value), line(usage))
	})
	return roff
}

func verbatim(text string) string {
	roff := ".nf\n"
	for each := range strings.Lines(text) {
		roff += line(strings.TrimSpace(each))
	}
	return roff + ".fi\n"
}

// escapes keep the characters of a command from becoming typographic ones, which a shell would not take.
var escapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`)

// line makes text a line of roff, where a leading dot would begin a request.
func line(text string) string {
	if text = escapes.Replace(text); strings.HasPrefix(text, ".") {
		text = `\&` + text
	}
	return text + "\n"
}
