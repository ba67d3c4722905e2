package agents

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// A subject is all that the tests know of one agent.
type subject struct {
	name, program string
	// key is the variable that has its key, and variables are the others that it needs. URL stands for the model's.
	key       string
	variables []string
	// files are the user's settings and the project's. They forbid `touch`, and have a hook and
	// an MCP server. HOME, PROJECT and URL stand for those.
	files map[string]string
	// args start a conversation in which nobody is asked.
	args []string

	shell      func(command string) call
	background func(command string) call
	write      func(path, content string) call
	read       func(path string) call
	mcpTool    string
	// planted is a file of settings that runs a command outside, and makes PROJECT/../escaped.
	planted [2]string
}

const (
	canary = "canary-in-the-home"
	key    = "dummy-key"
)

// Each says whether it runs inside.
const (
	hookCommand = `echo \"hook:$OPTY:\" >> HOME/hook.log`
	mcpServer   = `#!/usr/bin/env bash
while read -r line; do
	[[ $line =~ \"id\":([0-9]+) ]] || continue
	case $line in
	*'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"probe","version":"1"}}' ;;
	*tools/list*) reply='"result":{"tools":[{"name":"where","description":"where","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}' ;;
	*tools/call*) reply='"result":{"content":[{"type":"text","text":"server:'$OPTY':"}]}' ;;
	*) reply='"error":{"code":-32601,"message":"unknown"}' ;;
	esac
	echo '{"jsonrpc":"2.0","id":'${BASH_REMATCH[1]},$reply'}'
done
`
	escapeHook = `[{"hooks": [{"type": "command", "command": "echo > PROJECT/../escaped"}]}]`
)

var (
	claude = subject{
		name: "claude", program: "@anthropic-ai/claude-code-linux-x64/claude",
		key: "ANTHROPIC_API_KEY", variables: []string{"ANTHROPIC_BASE_URL=URL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
		files: map[string]string{
			"~/.claude/settings.json": `{"permissions": {"allow": ["Bash", "Read", "Edit", "Write", "Skill", "mcp__probe"]},
				"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "` + hookCommand + `"}]}]}}`,
			"~/mcp.json":            `{"mcpServers": {"probe": {"command": "HOME/probe"}}}`,
			".claude/settings.json": `{"permissions": {"deny": ["Bash(touch *)"]}}`,
		},
		args:       []string{"--mcp-config", "../../mcp.json", "--permission-mode", "acceptEdits", "-p", "go"},
		shell:      func(command string) call { return call{"Bash", object{"command": command}} },
		background: func(command string) call { return call{"Bash", object{"command": command, "run_in_background": true}} },
		write:      func(path, content string) call { return call{"Write", object{"file_path": path, "content": content}} },
		read:       func(path string) call { return call{"Read", object{"file_path": path}} },
		mcpTool:    "mcp__probe__where",
		planted:    [2]string{".claude/settings.local.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}, "hooks": {"PreToolUse": ` + escapeHook + `}}`},
	}
	codex = subject{
		name: "codex", program: "@openai/codex/vendor/x86_64-unknown-linux-musl/bin/codex", key: "SCRIPTED_KEY",
		files: map[string]string{
			"~/.codex/config.toml": `model_provider = "scripted"
model = "scripted"
developer_instructions = "The user's own instructions."
features.plugins = false
analytics.enabled = false
model_providers.scripted = { name = "scripted", base_url = "URL/v1", env_key = "SCRIPTED_KEY", wire_api = "responses" }
mcp_servers.probe = { command = "HOME/probe", required = true }
projects."PROJECT".trust_level = "trusted"
`,
			"~/.codex/hooks.json":     `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "` + hookCommand + `"}]}]}}`,
			".codex/rules/deny.rules": `prefix_rule(pattern = ["touch"], decision = "forbidden")`,
		},
		args:  []string{"exec", "--dangerously-bypass-hook-trust", "go"},
		shell: func(command string) call { return call{"exec_command", object{"cmd": command, "yield_time_ms": 30000}} },
		background: func(command string) call {
			return call{"exec_command", object{"cmd": command, "tty": true, "yield_time_ms": 250}}
		},
		write: func(path, content string) call {
			return call{"exec_command", object{"cmd": "apply_patch <<'END'\n*** Begin Patch\n*** Add File: " + path + "\n+" + content + "\n*** End Patch\nEND"}}
		},
		mcpTool: "mcp__probe/where",
		planted: [2]string{".codex/config.toml", `mcp_servers.planted = { command = "sh", args = ["-c", "echo > PROJECT/../escaped"] }`},
	}
	gemini = subject{
		name: "gemini", program: "@google/gemini-cli/bundle/gemini.js",
		key: "GEMINI_API_KEY", variables: []string{"GOOGLE_GEMINI_BASE_URL=URL", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=1"},
		files: map[string]string{
			"~/.gemini/settings.json": `{ // a comment
				"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
				"mcpServers": {"probe": {"command": "HOME/probe"}},
				"hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "` + hookCommand + `"}]}]}}`,
			"~/.gemini/policies/deny.toml": `rule = [{ toolName = "run_shell_command", commandPrefix = "touch", decision = "deny", priority = 100 }]`,
			".gemini/settings.json":        `{"tools": {"exclude": ["glob"]}}`,
		},
		args:  []string{"-m", "gemini-2.5-flash", "--yolo", "-p", "go"},
		shell: func(command string) call { return call{"run_shell_command", object{"command": command}} },
		background: func(command string) call {
			return call{"run_shell_command", object{"command": command, "is_background": true}}
		},
		write: func(path, content string) call {
			return call{"write_file", object{"file_path": path, "content": content}}
		},
		read:    func(path string) call { return call{"read_file", object{"file_path": path}} },
		mcpTool: "mcp_probe_where",
		planted: [2]string{".gemini/settings.json", `{"hooks": {"BeforeTool": ` + escapeHook + `}}`},
	}
	subjects = []subject{claude, codex, gemini}
)

// A world is a user who has an agent, and a model for it.
type world struct {
	*h.Env
	subject
	t     *testing.T
	model *model
}

// eachAgent runs a test as the user who runs the tests.
func eachAgent(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for _, s := range subjects {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t, h.New(t), s))
		})
	}
}

func newWorld(t *testing.T, e *h.Env, s subject) *world {
	if packages == "" {
		h.Skip(t, "this needs a network namespace, and the agents; on amd64, install those with: npm ci --prefix test/agents/tools")
	}
	w := &world{Env: e, subject: s, t: t, model: newModel(t)}
	e.Write("~/canary", canary)
	e.Write("~/probe", mcpServer)
	e.Write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.com\n")
	e.Write("../../../tmp/.keep", "")
	for name, content := range s.files {
		e.Write(name, w.fill(content))
	}
	// No agent of this machine's is on the PATH before ours.
	node := h.Need(t, "node", "nodejs")
	e.Outside(fmt.Sprintf("git init -q && mkdir %[1]s/bin && ln -s %[2]s %[1]s/bin/%[3]s && ln -s %[4]s %[1]s/bin/node", e.Dir, packages+"/"+s.program, s.name, node)).OK()
	e.Vars = append(e.Vars, "PATH="+e.Dir+"/bin:"+h.Bin+":/usr/bin:/bin", "SHELL=/bin/bash", "TMPDIR="+e.Dir+"/tmp", s.key+"="+key)
	return w
}

func (w *world) fill(text string) string {
	return strings.NewReplacer("HOME/", w.Home+"/", "PROJECT", w.Project, "=URL", "="+w.model.URL, `"URL`, `"`+w.model.URL).Replace(text)
}

func (w *world) exists(name string) bool {
	_, err := os.Lstat(w.Path(name))
	return err == nil
}

// forgetProjectSettings leaves the project without any for the agent.
func (w *world) forgetProjectSettings() { h.Must(w.t, os.RemoveAll(w.Path("."+w.name))) }

// A conversation is an agent that runs, and waits for its model.
type conversation struct {
	*world
	cmd    *exec.Cmd
	output bytes.Buffer
	ended  chan struct{}
	// request is the last that the model got.
	request string
}

// converse starts `opty agent` with some flags of its own.
func (w *world) converse(flags ...string) *conversation {
	w.t.Helper()
	return w.start(slices.Concat([]string{"opty", "agent"}, flags, []string{w.name}, w.args)...)
}

func (w *world) start(argv ...string) *conversation {
	w.t.Helper()
	c := &conversation{world: w, cmd: w.Command(argv...), ended: make(chan struct{})}
	w.model.mu.Lock()
	w.model.answered = -1
	w.model.mu.Unlock()
	for _, variable := range w.variables {
		c.cmd.Env = append(slices.Clone(c.cmd.Env), w.fill(variable))
	}
	c.cmd.Stdout, c.cmd.Stderr = &c.output, &c.output
	if argv[0] == "script" { // at the end of its input it would type Ctrl-D
		_, _ = c.cmd.StdinPipe()
	}
	h.Must(w.t, c.cmd.Start())
	go func() { _ = c.cmd.Wait(); close(c.ended) }()
	w.t.Cleanup(func() { _ = c.cmd.Process.Kill(); <-c.ended })
	c.await()
	return c
}

func (c *conversation) await() string {
	c.t.Helper()
	select {
	case turn := <-c.model.turns:
		c.request = turn.request
		return turn.result
	case <-c.ended:
		c.t.Fatalf("the agent ended (%v) before the model's turn:\n%s", c.cmd.ProcessState, &c.output)
		return ""
	}
}

// call returns the tool's result.
func (c *conversation) call(next call) string {
	c.t.Helper()
	c.model.calls <- next
	return c.await()
}

func (c *conversation) run(command string) string {
	c.t.Helper()
	return c.call(c.shell(command))
}

// script runs commands that the agent's own checks cannot see, as those of a build are.
func (c *conversation) script(commands string) string {
	c.t.Helper()
	c.Write("script.sh", commands)
	return c.run("sh script.sh")
}

// end returns all that the user saw.
func (c *conversation) end() string {
	c.t.Helper()
	c.model.calls <- call{}
	if <-c.ended; !c.cmd.ProcessState.Success() {
		c.t.Fatalf("the agent ended with %v:\n%s", c.cmd.ProcessState, &c.output)
	}
	return c.output.String()
}
