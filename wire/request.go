package wire

import (
	"bytes"
	"encoding/binary"
)

// A Request names an operation and carries its parameters, a JSON object.
type Request struct {
	Op     string
	Params []byte
}

// MarshalBinary returns the payload of a Request frame.
func (r Request) MarshalBinary() ([]byte, error) {
	if !validOp(r.Op) {
		return nil, malformed("%q cannot name an operation", r.Op)
	}
	return append([]byte(r.Op+" "), r.Params...), nil
}

// UnmarshalBinary parses the payload of a Request frame. Params aliases b.
func (r *Request) UnmarshalBinary(b []byte) error {
	op, params, found := bytes.Cut(b, []byte(" "))
	if !found || !validOp(string(op)) {
		return malformed("a Request is an operation, a space and a JSON object")
	}
	*r = Request{string(op), params}
	return nil
}

func validOp(op string) bool {
	for _, c := range op {
		if (c < 'a' || c > 'z') && c != '-' {
			return false
		}
	}
	return op != "" && len(op) <= 32
}

// Resize gives a terminal's new size.
type Resize struct{ Cols, Rows uint16 }

// MarshalBinary returns the payload of a Resize frame.
func (r Resize) MarshalBinary() ([]byte, error) {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, r.Cols), r.Rows), nil
}

// UnmarshalBinary parses the payload of a Resize frame.
func (r *Resize) UnmarshalBinary(b []byte) error {
	if len(b) != 4 {
		return malformed("Resize has %d bytes, not 4", len(b))
	}
	*r = Resize{binary.BigEndian.Uint16(b), binary.BigEndian.Uint16(b[2:])}
	return nil
}
