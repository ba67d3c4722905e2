package policy

import (
	"slices"

	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/internal/printable"
)

// A NetworkLayer is one grant of a policy's, and where that is set.
type NetworkLayer struct {
	netrule.Grant
	Source string
}

// NetworkLayers returns the policy's rules, mappings and ports, one to a layer.
func (p *Policy) NetworkLayers() (layers []NetworkLayer) {
	for _, entry := range p.entries {
		layer, values := NetworkLayer{Source: entry.Reason}, []string{entry.Value}
		// An entry that is no value, such as the note that nothing is allowed, adds nothing.
		switch entry.Topic {
		case "allow":
			_ = ParseEach(&layer.Allow, values, netrule.ParseRule)
		case "add-host":
			_ = ParseEach(&layer.Hosts, values, netrule.ParseMapping)
		case "publish":
			_ = ParseEach(&layer.Publish, values, netrule.ParsePort)
		case "host-port":
			_ = ParseEach(&layer.HostPorts, values, netrule.ParsePort)
		}
		if !layer.IsEmpty() {
			layers = append(layers, layer)
		}
	}
	return slices.Clip(layers)
}

// AllowCommand returns the command that adds a rule for sessions with this policy.
func (p *Policy) AllowCommand(rule string) string {
	if p.request.Flags.Private {
		return "opty run --private --allow " + rule + " ..."
	}
	return p.allowCommand(rule)
}

func (p *Policy) allowCommand(args ...string) string {
	argv := append([]string{"opty", "allow"}, args...)
	if p.Profile != "" {
		argv = append(argv, "--profile", p.Profile)
	}
	// From the project's own top, opty would take another.
	if p.request.Flags.Project != "" && !p.Knows(p.Project) && p.view().enclosingWorkTree(p.Project) != "" {
		argv = append(argv, "--project", p.Project)
	}
	return printable.Command(argv)
}
