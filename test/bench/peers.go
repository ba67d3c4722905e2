package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

type object = map[string]any

// crun gets what bubblewrap gets, and like it no cgroup and no filter.
func crun(w *world) ([]row, error) {
	if err := need("crun"); err != nil {
		return nil, err
	}
	bundle := w.dir + "/bundle"
	err := os.MkdirAll(bundle+"/root", 0o755)
	mounts := []object{
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
		{"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": []string{"newinstance"}},
		{"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
		{"destination": w.project, "type": "bind", "source": w.project, "options": []string{"rbind"}},
	}
	for _, dir := range systemDirs {
		if target, notLink := os.Readlink(dir); notLink == nil {
			err = errors.Join(err, os.Symlink(target, bundle+"/root"+dir))
		} else if _, absent := os.Stat(dir); absent == nil {
			mounts = append(mounts, object{"destination": dir, "type": "bind", "source": dir, "options": []string{"rbind", "ro"}})
		}
	}
	var namespaces []object
	for _, name := range []string{"user", "mount", "pid", "network", "ipc", "uts", "cgroup"} {
		namespaces = append(namespaces, object{"type": name})
	}
	mapping := func(id int) []object { return []object{{"containerID": 0, "hostID": id, "size": 1}} }
	err = errors.Join(err, writeJSON(bundle+"/config.json", object{
		"ociVersion": "1.0.0",
		"root":       object{"path": "root", "readonly": true},
		"process":    object{"args": []string{noOp}, "cwd": w.project, "user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true},
		"mounts":     mounts,
		"linux":      object{"namespaces": namespaces, "uidMappings": mapping(os.Geteuid()), "gidMappings": mapping(os.Getegid())},
	}))
	if err != nil {
		return nil, err
	}
	return w.peer("crun", 10, w.timed("crun", "--cgroup-manager=disabled", "--root", w.dir+"/crun", "run", "--bundle", bundle, "bench"))
}

func sandboxRuntime(w *world) ([]row, error) {
	if err := need(w.srt, "node"); err != nil {
		return nil, err
	}
	program, _ := exec.LookPath(w.srt)
	program, err := filepath.Abs(program)
	settings := w.dir + "/srt.json"
	err = errors.Join(err, writeJSON(settings, object{
		"network":    object{"allowedDomains": []string{}, "deniedDomains": []string{}},
		"filesystem": object{"denyRead": []string{}, "allowWrite": []string{"."}, "denyWrite": []string{}},
	}))
	if err != nil {
		return nil, err
	}
	return w.peer("sandbox-runtime", 3, w.timed("node", program, "--settings", settings, noOp))
}

func (w *world) peer(name string, rounds int, t trial) ([]row, error) {
	if _, err := t(); err != nil {
		return nil, unavailable{err}
	}
	return w.versusBubblewrap(row{measure: "for scale: " + name + ", 20 ms apart"}, rounds, series(5, apart, t), series(5, apart, w.bubblewrap()))
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
