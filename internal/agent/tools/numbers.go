package tools

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
)

// plainIntegers respells 5.0 and 5e0 as 5. JSON Schema takes those for integers, and Go's decoder does not.
func plainIntegers(args []byte) []byte {
	var params map[string]json.RawMessage
	if json.Unmarshal(args, &params) != nil {
		return args
	}
	for name, value := range params {
		number, err := strconv.ParseFloat(string(value), 64)
		if err == nil && bytes.ContainsAny(value, ".eE") && number == math.Trunc(number) && math.Abs(number) <= 1<<53 {
			params[name] = strconv.AppendInt(nil, int64(number), 10)
		}
	}
	respelled, err := json.Marshal(params)
	if err != nil {
		return args
	}
	return respelled
}
