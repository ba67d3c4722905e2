package api

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
)

// MarshalJSON gives what encoding/json would. That first compiles an encoder for
// every field, set or not, which is a twentieth of a short command's time.
func (l *Launch) MarshalJSON() ([]byte, error) {
	data, err := appendFields(append(make([]byte, 0, 4096), '{'), reflect.ValueOf(l).Elem())
	return append(data, '}'), err
}

// appendFields omits every empty field.
func appendFields(data []byte, fields reflect.Value) (_ []byte, err error) {
	for i := 0; i < fields.NumField() && err == nil; i++ {
		value := fields.Field(i)
		if value.Kind() == reflect.Struct {
			data, err = appendFields(data, value)
			continue
		}
		if value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0 {
			continue
		}
		if len(data) > 1 {
			data = append(data, ',')
		}
		name, _, _ := strings.Cut(fields.Type().Field(i).Tag.Get("json"), ",")
		data = append(data, `"`+name+`":`...)
		switch value := reflect.Indirect(value).Interface().(type) {
		case Strings:
			data = value.appendJSON(data)
		case bool:
			data = strconv.AppendBool(data, value)
		case int:
			data = strconv.AppendInt(data, int64(value), 10)
		case uint64:
			data = strconv.AppendUint(data, value, 10)
		default:
			var encoded []byte
			encoded, err = json.Marshal(value)
			data = append(data, encoded...)
		}
	}
	return data, err
}
