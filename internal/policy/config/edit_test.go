package config

import (
	"regexp"
	"strings"
	"testing"
)

const app = "/home/ada/app"

// What adding a.test must insert stands between « and ».
var edits = []struct{ project, text string }{
	{"", "«allow = [\"a.test\"]\n»"},
	{"", "# only this«\n\nallow = [\"a.test\"]\n»"},
	{"", "pids = 9 # few\n«allow = [\"a.test\"]\n»\n[profile.b]\nallow = []\n"},
	{"", "# Mine.\n\n«allow = [\"a.test\"]\n\n»# Browsers.\n[profile.b]\n"},
	{"", "«allow = [\"a.test\"]\n\n»[profile.b]\n"},
	{"", "allow = [«\"a.test\"»] # ]\n"},
	{"", "allow = [ 'b.test'«, \"a.test\"» ]\n"},
	{"", "allow = [\n  'b.test', # b\n«  \"a.test\",\n»  # 'c.test',\n]\n"},
	{"", "allow = [\n\t'b.test'«,» # b\n«\t\"a.test\"\n»]\n"},
	{"", "allow = ['A.test']\n"},
	{app, "allow = ['a.test']\n«\n[project.\"~/app\"]\nallow = [\"a.test\"]\n»"},
	{"/srv/\"\x1b", "«[project.\"/srv/\\\"\\u001B\"]\nallow = [\"a.test\"]\n»"},
	{app, "[project.'/home/ada/app/'] # mine\n«allow = [\"a.test\"]\n»[profile.b]\n"},
	{app, "[project.'~/app']\n  pids = 9«\n  allow = [\"a.test\"]\n»"},
	{app, "[project.'~/app']\nallow = ['b.test'«, \"a.test\"»]\n[project.'~/app2']\nallow = []\n"},
	{app, "project.'~/app'.pids = 9\n«project.'~/app'.allow = [\"a.test\"]\n»"},
	{app, "[project]\n'~/app' = { pids = 9«, allow = [\"a.test\"]» }\n"},
	{app, "[project]\n'~/app' = {«allow = [\"a.test\"]»}\n"},
}

func strip(text string, keepInsertions bool) string {
	if keepInsertions {
		return strings.NewReplacer("«", "", "»", "").Replace(text)
	}
	return regexp.MustCompile("«[^»]*»").ReplaceAllString(text, "")
}

func TestAddAllow(t *testing.T) {
	for _, e := range edits {
		texts := []string{e.text, byteOrderMark + e.text}
		if strings.Contains(strip(e.text, false), "\n") {
			texts = append(texts, strings.ReplaceAll(e.text, "\n", "\r\n"))
		}
		for _, text := range texts {
			got, err := AddAllow([]byte(strip(text, false)), e.project, home, []string{"a.test", "A.TEST"})
			if err != nil || string(got) != strip(text, true) {
				t.Errorf("%q:\ngot %q, %v", text, got, err)
			}
		}
	}
}

func TestAddAllowRefuses(t *testing.T) {
	for _, c := range []struct{ text, project, rule string }{
		{"pids = ", "", "a.test"},
		{"", "", `a"]`},
		{"", "relative", "a.test"},
		{"", "/not/utf-8/\xff", "a.test"},
		{"project = {}", app, "a.test"},
	} {
		if got, err := AddAllow([]byte(c.text), c.project, home, []string{c.rule}); err == nil {
			t.Errorf("%q: got %q", c, got)
		}
	}
}
