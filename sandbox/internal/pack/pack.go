// Package pack encodes the messages between a supervisor and a workspace's process.
//
// Both sides are one build, so fields go by position. Unlike JSON it keeps
// strings that are not UTF-8, and unlike gob it has nothing to warm up while a
// project's first command waits.
package pack

import (
	"encoding/binary"
	"errors"
	"reflect"
)

var errCorrupt = errors.New("corrupt message")

// Marshal encodes v, which is made of structs, slices, strings, integers and
// booleans.
func Marshal(v any) []byte { return encode(make([]byte, 0, 512), reflect.ValueOf(v)) }

func encode(b []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			b = encode(b, v.Field(i))
		}
		return b
	case kind == reflect.Slice:
		b = binary.AppendUvarint(b, uint64(v.Len()))
		for i := range v.Len() {
			b = encode(b, v.Index(i))
		}
		return b
	case kind == reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())), v.String()...)
	case kind == reflect.Bool && v.Bool():
		return append(b, 1)
	case kind == reflect.Bool:
		return append(b, 0)
	case v.CanInt():
		return binary.AppendUvarint(b, uint64(v.Int()))
	default:
		return binary.AppendUvarint(b, v.Uint())
	}
}

// Unmarshal decodes b into what v points to.
func Unmarshal(b []byte, v any) error {
	rest, ok := decode(b, reflect.ValueOf(v).Elem())
	if !ok || len(rest) > 0 {
		return errCorrupt
	}
	return nil
}

func decode(b []byte, v reflect.Value) (rest []byte, ok bool) {
	kind := v.Kind()
	if kind == reflect.Struct {
		ok = true
		for i := 0; ok && i < v.NumField(); i++ {
			b, ok = decode(b, v.Field(i))
		}
		return b, ok
	}
	n, size := binary.Uvarint(b)
	if size <= 0 || (kind == reflect.Slice || kind == reflect.String) && n > uint64(len(b)-size) {
		return nil, false
	}
	b, ok = b[size:], true
	switch {
	case kind == reflect.Slice:
		v.Grow(int(n))
		v.SetLen(int(n))
		for i := 0; ok && i < int(n); i++ {
			b, ok = decode(b, v.Index(i))
		}
	case kind == reflect.String:
		v.SetString(string(b[:n]))
		b = b[n:]
	case kind == reflect.Bool:
		v.SetBool(n != 0)
	case v.CanInt():
		v.SetInt(int64(n))
	default:
		v.SetUint(n)
	}
	return b, ok
}
