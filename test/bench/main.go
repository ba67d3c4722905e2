// Command bench measures opty against its baselines, and prints a Markdown table.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// A benchmark gives one or more rows. Each has a supervisor of its own.
type benchmark struct {
	name    string
	measure func(*world) ([]row, error)
}

var benchmarks = []benchmark{
	{"apart", runApart},
	{"burst", runBackToBack},
	{"socket", startToExit},
	{"first", firstCommand},
	{"submodules", submodules},
	{"repositories", repositories},
	{"deep", deepDirectory},
	{"hide", wideHide},
	{"pty", ptyOutput},
	{"pipe", pipeOutput},
	{"upload", upload},
	{"echo", echoAlone},
	{"echo-flood", echoBesideFlood},
	{"build", goBuild},
	{"git", gitStatus},
	{"rm", removeTree},
	{"npm", npmInstall},
	{"history", smallHistory},
	{"history-large", largeHistory},
	{"idle", idle},
	{"crun", crun},
	{"srt", sandboxRuntime},
}

type options struct {
	rows, svg, srt string
	scale          float64
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == senderRole {
		if err := send(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
		return
	}
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	var o options
	flag.StringVar(&o.rows, "rows", strings.Join(names, ","), "run the benchmarks in this `list`")
	flag.StringVar(&o.svg, "svg", "", "also write a chart to `file`")
	flag.StringVar(&o.srt, "srt", "srt", "the `program` of Anthropic's sandbox-runtime")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the number of rounds by this `factor`")
	flag.Parse()

	var chosen []benchmark
	for name := range strings.SplitSeq(o.rows, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			fmt.Fprintf(os.Stderr, "bench: %q is not one of %s\n", name, strings.Join(names, ", "))
			os.Exit(2)
		}
		chosen = append(chosen, benchmarks[i])
	}
	if err := run(o, chosen); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails if a benchmark breaks, but not if it misses its target: on a busy
// machine that says nothing.
func run(o options, chosen []benchmark) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	var r report
	if _, err := inWorld(ctx, o, r.askForLimits); err != nil {
		return err
	}
	var broken []string
	for _, b := range chosen {
		fmt.Fprintln(os.Stderr, "measuring", b.name)
		rows, err := inWorld(ctx, o, b.measure)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if r.rows = append(r.rows, rows...); err == nil {
			continue
		}
		r.absent = append(r.absent, b.name+": "+strings.Join(strings.Fields(err.Error()), " "))
		if !isUnavailable(err) {
			broken = append(broken, b.name)
		}
	}
	fmt.Print(r.markdown())
	if len(broken) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(broken, ", "))
	}
	if o.svg != "" {
		return os.WriteFile(o.svg, []byte(chart(r.rows)), 0o644)
	}
	return nil
}
