package release

import (
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// A scenario shows that some offers have their effect.
type scenario struct {
	name   string
	covers []string
	play   func(t *testing.T, w *world)
}

func scenarios() []scenario {
	return slices.Concat(launchScenarios, sessionScenarios, projectScenarios, hostScenarios, supervisorScenarios, helperScenarios, mcpScenarios, configScenarios)
}

// offersOf returns a command and some of its flags.
func offersOf(command string, flags ...string) []string {
	offers := []string{command}
	for _, flag := range flags {
		offers = append(offers, command+" "+flag)
	}
	return offers
}

func TestEveryReleasedOfferHasAScenario(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, offer := range slices.DeleteFunc(r.offers(t), isHelpFlag) {
			if !slices.ContainsFunc(scenarios(), func(s scenario) bool { return slices.Contains(s.covers, offer) }) {
				t.Errorf("no scenario covers %s", offer)
			}
		}
	})
}

func TestTodaysPrograms(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios() {
		s.run(t, h.Bin)
	}
}

func TestReleasedClientsWithTodaysSupervisor(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		offers := r.offers(t)
		for _, s := range scenarios() {
			if isLater := slices.ContainsFunc(s.covers, func(offer string) bool { return !slices.Contains(offers, offer) }); !isLater {
				s.run(t, r.mixed)
			}
		}
	})
}

func TestAReleasedOptyStartsTodaysSupervisor(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		eachUser(t, r.mixed, func(t *testing.T, w *world) {
			h.Contains(t, w.Opty("--version").OK().Stdout, releasedVersion)
			w.Inside("true").OK()
			h.Contains(t, w.Log(), `"msg":"listening"`, `"version":`)
			h.Lacks(t, w.Log(), releasedVersion)
		})
	})
}

func (s scenario) run(t *testing.T, bin string) {
	t.Run(s.name, func(t *testing.T) {
		eachUser(t, bin, func(t *testing.T, w *world) {
			s.play(t, w)
			for _, offer := range s.covers {
				if !w.used(offer) {
					t.Errorf("the scenario claims %s, and does not use it", offer)
				}
			}
		})
	})
}

func (w *world) used(offer string) bool {
	if key, ok := strings.CutPrefix(offer, "config "); ok {
		return strings.Contains(w.configs, "\n"+key+" = ")
	}
	command, flag, hasFlag := strings.Cut(offer, " -")
	return slices.ContainsFunc(w.commands, func(argv []string) bool {
		return strings.HasPrefix(strings.Join(argv, " ")+" ", command+" ") && (!hasFlag || slices.Contains(argv, "-"+flag))
	})
}
