package agents

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

type object = map[string]any

// A call is one use of a tool.
type call struct {
	tool string
	args object
}

// A model lets a test take a model's turns. It speaks the formats of Anthropic, OpenAI and Google.
type model struct {
	*httptest.Server
	// turns gets a request that offers tools, and calls the answer to it. A call without a tool ends the conversation.
	turns chan turn
	calls chan call

	mu       sync.Mutex
	answered int
	// last is given again to an agent that repeats its request.
	last call
}

// A turn has all that the model was sent, and the result of its last call.
type turn struct{ request, result string }

func newModel(t *testing.T) *model {
	m := &model{turns: make(chan turn, 1), calls: make(chan call), answered: -1}
	m.Server = httptest.NewServer(http.HandlerFunc(m.serve))
	t.Cleanup(func() { close(m.calls); m.CloseClientConnections(); m.Close() })
	return m
}

func (m *model) serve(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	var request object
	_ = json.Unmarshal(data, &request)
	var reply func(id string, c call) []object
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/v1/messages") && request["stream"] == true:
		reply = anthropicEvents
	case strings.HasSuffix(path, "/responses") && r.Method == http.MethodPost:
		reply = openAIEvents
	case strings.HasSuffix(path, ":streamGenerateContent"):
		reply = googleEvents
	default:
		http.NotFound(w, r)
		return
	}

	var next call
	results := resultsIn(request)
	if tools, _ := request["tools"].([]any); len(tools) > 0 {
		next = m.decide(string(data), results)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range reply(fmt.Sprint("call_", len(results)), next) {
		if name, isNamed := event["type"]; isNamed {
			_, _ = fmt.Fprintln(w, "event:", name)
		}
		_, _ = fmt.Fprintf(w, "data: %s\n\n", asJSON(event))
	}
}

func (m *model) decide(request string, results []string) call {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(results) > m.answered {
		m.turns <- turn{request, strings.Join(results[max(m.answered, 0):], "\n")}
		m.answered, m.last = len(results), <-m.calls
	}
	return m.last
}

// resultsIn returns the text of each tool's result in a conversation.
func resultsIn(value any) (results []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			results = append(results, resultsIn(item)...)
		}
	case object:
		if value["type"] == "tool_result" || value["type"] == "function_call_output" || value["functionResponse"] != nil {
			return []string{textIn(value)}
		}
		for _, key := range []string{"messages", "content", "input", "contents", "parts"} {
			results = append(results, resultsIn(value[key])...)
		}
	}
	return results
}

func textIn(value any) (text string) {
	switch value := value.(type) {
	case string:
		return value + "\n"
	case []any:
		for _, item := range value {
			text += textIn(item)
		}
	case object:
		for _, key := range []string{"content", "text", "functionResponse", "response", "output", "error"} {
			text += textIn(value[key])
		}
	}
	return text
}

func asJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func anthropicEvents(id string, c call) []object {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "finished"}, "end_turn"
	if c.tool != "" {
		block, delta, reason = object{"type": "tool_use", "id": id, "name": c.tool, "input": object{}}, object{"type": "input_json_delta", "partial_json": asJSON(c.args)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{"id": "msg_" + id, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}

func openAIEvents(id string, c call) []object {
	item := object{"type": "message", "role": "assistant", "id": "msg_" + id, "content": []object{{"type": "output_text", "text": "finished"}}}
	if c.tool != "" {
		item = object{"type": "function_call", "call_id": id, "name": c.tool, "arguments": asJSON(c.args)}
		if namespace, name, found := strings.Cut(c.tool, "/"); found {
			item["namespace"], item["name"] = namespace, name
		}
	}
	response := object{"id": "response_" + id}
	return []object{{"type": "response.created", "response": response}, {"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": response}}
}

func googleEvents(id string, c call) []object {
	part := object{"text": "finished"}
	if c.tool != "" {
		part = object{"functionCall": object{"id": id, "name": c.tool, "args": c.args}}
	}
	return []object{{"candidates": []object{{"finishReason": "STOP", "content": object{"role": "model", "parts": []object{part}}}}}}
}
