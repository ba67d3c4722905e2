package project

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"opencode-pty-supervisor/internal/rewrite"
)

const pinsFormat = "1\n"

// Pins are the remotes that a project's sessions may use when they have the grant. They are
// stored as JSON in remotes/NAME-HASH, whatever the profile.
type Pins struct {
	// URLs has the URL for each pin, without credentials.
	URLs map[string]string `json:"urls"`
	// Granted says that a grant has pinned the remotes, and not only an accepted change.
	Granted bool `json:"granted"`
	// Environ has the variables of the last `opty allow --remotes` that agents may lack.
	Environ []string `json:"environ,omitempty"`
}

func (d Dir) pinsFile(project string) string { return string(d) + "/remotes/" + Name(project, "") }

// Pins returns a project's, which may be none.
func (d Dir) Pins(project string) (Pins, error) {
	data, err := os.ReadFile(d.pinsFile(project))
	if errors.Is(err, fs.ErrNotExist) {
		return d.parsePins(project, nil)
	}
	if err == nil {
		err = d.CheckVersion(string(d)+"/remotes", pinsFormat)
	}
	if err != nil {
		return Pins{}, err
	}
	return d.parsePins(project, data)
}

func (d Dir) parsePins(project string, data []byte) (pins Pins, err error) {
	if len(data) > 0 && json.Unmarshal(data, &pins) != nil {
		return Pins{}, fmt.Errorf("%s is damaged; remove it, and grant the remotes again", d.pinsFile(project))
	}
	if pins.URLs == nil {
		pins.URLs = map[string]string{}
	}
	return pins, nil
}

// EditPins changes them in one step.
func (d Dir) EditPins(project string, edit func(*Pins)) error {
	if err := d.CheckVersion(string(d)+"/remotes", pinsFormat); err != nil {
		return err
	}
	return rewrite.File(d.pinsFile(project), func(old []byte) ([]byte, error) {
		pins, err := d.parsePins(project, old)
		if err != nil {
			return nil, err
		}
		edit(&pins)
		return json.Marshal(pins)
	})
}
