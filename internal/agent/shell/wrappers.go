package shell

import (
	"slices"
	"strings"
)

// A wrapper is a program that runs the command in its arguments. Its options
// are listed with their dashes and separated by spaces.
type wrapper struct {
	valued   string // options that take a value
	scripted string // options whose value is the start of a script
	inert    string // options with which it runs nothing
	operands int    // arguments of its own before the command
	joins    bool   // the command's words are joined and given to a shell
}

var wrappers = map[string]wrapper{
	"builtin": {},
	"busybox": {},
	"chrt":    {valued: "-T -P -D --sched-runtime --sched-period --sched-deadline", inert: "-p --pid", operands: 1},
	"command": {inert: "-v -V"},
	"doas":    {valued: "-u -C"},
	"env":     {valued: "-u -C -a --unset --chdir --argv0", scripted: "-S --split-string"},
	"exec":    {valued: "-a"},
	"flock":   {valued: "-w -E --wait --timeout --conflict-exit-code", scripted: "-c --command", operands: 1},
	"ionice":  {valued: "-c -n --class --classdata", inert: "-p --pid"},
	"nice":    {valued: "-n --adjustment"},
	"noglob":  {},
	"nohup":   {},
	"setsid":  {},
	"stdbuf":  {valued: "-i -o -e --input --output --error"},
	"strace":  {valued: "-a -b -e -E -I -o -O -p -P -s -S -u -X --output --trace"},
	"su":      {valued: "-g -G -s -w --group --shell", scripted: "-c --command", operands: 1},
	"sudo":    {valued: "-C -D -g -p -r -R -t -T -u -U --close-from --chdir --group --host --prompt --role --chroot --type --command-timeout --user --other-user"},
	"taskset": {inert: "-p --pid", operands: 1},
	"time":    {valued: "-f -o --format --output"},
	"timeout": {valued: "-k -s --kill-after --signal", operands: 1},
	"watch":   {valued: "-n -q --interval --equexit", joins: true},
	"xargs":   {valued: "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"},
}

func (c *collector) wrapped(w wrapper, args []word, input string) {
	for operands := w.operands; len(args) > 0; {
		arg := args[0].text
		switch {
		case strings.HasPrefix(arg, "-"):
			var option, value string
			option, value, args = w.option(args)
			if lists(w.inert, option) {
				return
			}
			if lists(w.scripted, option) {
				c.script(strings.TrimSpace(value+" "+joinTyped(args)), shells["sh"], nil)
				return
			}
		case isAssignment(arg):
			args = args[1:]
		case operands > 0:
			operands, args = operands-1, args[1:]
		default:
			if w.joins {
				c.script(joinText(args), shells["sh"], nil)
			}
			c.command(args, input)
			return
		}
	}
}

// option takes one option off args, with its value. Of a cluster such as -iu,
// it returns the first that matters.
func (w wrapper) option(args []word) (option, value string, rest []word) {
	arg, attached := args[0].text, false
	valued := w.valued + " " + w.scripted
	if strings.HasPrefix(arg, "--") {
		option, value, attached = strings.Cut(arg, "=")
	} else {
		for i := 1; i < len(arg) && !lists(valued+" "+w.inert, option); i++ {
			option, value, attached = "-"+arg[i:i+1], arg[i+1:], i+1 < len(arg)
		}
	}
	if attached || len(args) == 1 || !lists(valued, option) {
		return option, value, args[1:]
	}
	return option, args[1].text, args[2:]
}

func lists(options, option string) bool {
	return slices.Contains(strings.Fields(options), option)
}

// findActions returns the commands of find's -exec and its relatives.
func findActions(args []word) (commands [][]word) {
	start := -1
	for i, arg := range args {
		switch {
		case start < 0 && lists("-exec -execdir -ok -okdir", arg.text):
			start = i + 1
		case start >= 0 && (arg.text == ";" || arg.text == "+" && args[i-1].text == "{}"):
			commands, start = append(commands, args[start:i]), -1
		}
	}
	return commands
}
