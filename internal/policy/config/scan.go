package config

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const byteOrderMark = "\ufeff"

// A setting is a key with its value, or a section's header, and where it is.
type setting struct {
	key   []string // from the top of the file
	value any
	span
	name   int    // the offset of the key's last part
	items  []span // of a list
	header bool
	inline bool // written between { and }
}

// A span has offsets into the file as it came, byte-order mark included.
type span struct{ line, start, end int }

// scan returns the settings in file order. The decoder checks the syntax and
// gives the values, but only the parser beneath it knows their positions.
func scan(path string, data []byte) ([]setting, error) {
	if isUTF16(data) {
		return nil, fmt.Errorf("%s:1: the file is in UTF-16; save it as UTF-8", path)
	}
	body := bytes.TrimPrefix(data, []byte(byteOrderMark))
	s := scanner{shift: len(data) - len(body)}
	if err := toml.Unmarshal(body, &s.values); err != nil {
		return nil, syntaxError(path, body, err)
	}
	for offset, c := range body {
		if c == '\n' {
			s.newlines = append(s.newlines, offset)
		}
	}

	var parser unstable.Parser
	var table []string
	for parser.Reset(body); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			s.keyValue(table, node, false)
			continue
		}
		header := s.locate(nil, node)
		header.header, table = true, header.key
		s.settings = append(s.settings, header)
	}
	return s.settings, parser.Error()
}

type scanner struct {
	values   map[string]any
	newlines []int
	shift    int
	settings []setting
}

func (s *scanner) keyValue(table []string, node *unstable.Node, inline bool) {
	found := s.locate(table, node)
	found.span, found.inline = s.span(node.Raw), inline
	value := node.Value()
	for it := value.Children(); value.Kind == unstable.Array && it.Next(); {
		item := found.span
		if raw := it.Node().Raw; raw.Length > 0 {
			item = s.span(raw)
		}
		found.items = append(found.items, item)
	}
	s.settings = append(s.settings, found)
	for it := value.Children(); value.Kind == unstable.InlineTable && it.Next(); {
		s.keyValue(found.key, it.Node(), true)
	}
}

func (s *scanner) locate(table []string, node *unstable.Node) setting {
	found := setting{key: slices.Clone(table), value: s.values}
	for it := node.Key(); it.Next(); {
		found.key = append(found.key, string(it.Node().Data))
		found.span = s.span(it.Node().Raw)
		found.name = found.start
	}
	for _, part := range found.key {
		parent, _ := found.value.(map[string]any)
		found.value = parent[part]
	}
	if node.Kind == unstable.ArrayTable {
		found.value = repeatedSection{}
	}
	return found
}

func (s *scanner) span(r unstable.Range) span {
	before, _ := slices.BinarySearch(s.newlines, int(r.Offset))
	start := s.shift + int(r.Offset)
	return span{before + 1, start, start + int(r.Length)}
}

// A repeatedSection is the value of a [[header]], which no key takes.
type repeatedSection struct{}

func isTable(value any) bool {
	_, ok := value.(map[string]any)
	return ok
}

func isUTF16(data []byte) bool {
	head := string(data[:min(2, len(data))])
	return head == "\xff\xfe" || head == "\xfe\xff" || len(head) == 2 && (head[0] == 0) != (head[1] == 0)
}
