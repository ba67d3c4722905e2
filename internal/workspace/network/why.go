package network

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/netrule"
)

// A Source is a grant, and where it comes from.
type Source struct {
	netrule.Grant
	Name string
}

// Why says whether sessions with those grants reach HOST[:PORT] or a URL. It looks nothing up outside.
// Allow returns the command that adds a rule.
func Why(sources []Source, subject string, allow func(rule string) string) (api.Answer, error) {
	host, port, err := splitSubject(subject)
	if err != nil {
		return api.Answer{}, err
	}
	var all grants
	for i := range sources {
		all = append(all, &sources[i].Grant)
	}
	addr, isAddress := netrule.ParseAddress(host)
	if isAddress && !addr.IsLoopback() && !addr.IsUnspecified() {
		answer := api.Answer{Access: api.Blocked, Reason: subject + " is blocked, since sessions reach hosts only by name"}
		if scopeOf(addr, nil) == scopeLocal {
			answer.Reason = subject + " is kept out on purpose, since link-local addresses and metadata services may give access to credentials"
		} else {
			answer.Fix = "Give it one, with --add-host NAME:" + addr.String() + " --allow " + withPort("NAME", port)
		}
		return answer, nil
	}
	name, err := netrule.NormalizeName(host)
	if err != nil && !isAddress {
		return api.Answer{}, fmt.Errorf("%w. For a path, begin with ./", err)
	}
	if _, isMapped := all.mapped(name); isAddress || netrule.IsLocalName(name) || !isMapped && len(loopbackAliases(name)) > 0 {
		return whyLocal(sources, subject, port), nil
	}
	for _, source := range sources {
		for _, rule := range source.Allow {
			if rule.Matches(name) && (port == 0 && slices.Equal(rule.Ports(), netrule.DefaultPorts) || slices.Contains(rule.Ports(), port)) {
				return whyAllowed(all, name, port, rule, source.Name), nil
			}
		}
	}
	answer := api.Answer{Access: api.Blocked, Reason: subject + " is blocked, since no rule allows it", Fix: "To allow it, run: " + allow(withPort(name, port))}
	if ports := all.ports(name); len(ports) > 0 {
		answer.Reason = fmt.Sprintf("%s is blocked, since %s is allowed only on port %s", subject, name, strings.Trim(strings.ReplaceAll(fmt.Sprint(ports), " ", ", "), "[]"))
	}
	return answer, nil
}

func splitSubject(subject string) (host string, port uint16, err error) {
	if u, err := url.Parse(subject); err == nil && u.Host != "" {
		if u.Port() == "" {
			return u.Hostname(), netrule.SchemePorts[u.Scheme], nil
		}
		subject = u.Host
	}
	i := strings.LastIndexByte(subject, ':')
	if _, isAddress := netrule.ParseAddress(subject); i < 0 || isAddress {
		return subject, 0, nil
	}
	port, err = netrule.ParsePort(subject[i+1:])
	return subject[:i], port, err
}

// withPort writes the rule that allows a port, which may be 0 for the usual ones.
func withPort(name string, port uint16) string {
	if port == 0 || slices.Contains(netrule.DefaultPorts, port) {
		return name
	}
	return fmt.Sprintf("%s:%d", name, port)
}

func whyAllowed(all grants, name string, port uint16, rule netrule.Rule, source string) api.Answer {
	subject := name + " is allowed on ports 80 and 443"
	if port != 0 {
		subject = fmt.Sprintf("%s:%d is allowed", name, port)
	}
	answer := api.Answer{Access: api.Allowed, Reason: fmt.Sprintf("%s, by the rule %s (%s)", subject, rule, source)}
	if addr, isMapped := all.mapped(name); isMapped {
		answer.Reason += ", and leads to " + addr.String()
	} else if rule.IsWildcard() {
		answer.Reason += ", if its address is public"
	}
	if answer.Fix = "To block it, remove that rule"; source == "opty allow" {
		answer.Fix = "To block it, run: opty allow --revoke '" + rule.String() + "'"
	}
	return answer
}

func whyLocal(sources []Source, subject string, port uint16) api.Answer {
	for _, source := range sources {
		if slices.Contains(source.HostPorts, port) {
			return api.Answer{Access: api.Allowed, Reason: fmt.Sprintf("%s leads to the host's own port %d (%s)", subject, port, source.Name)}
		}
	}
	answer := api.Answer{Access: api.Local, Reason: subject + " is the sandbox's own loopback, which the project's sessions share", Fix: "To reach a service of the host instead, add --host-port PORT"}
	if port != 0 {
		answer.Fix = fmt.Sprintf("To reach the host's instead, add --host-port %d, or host_ports = [%[1]d] to the config", port)
	}
	return answer
}
