package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// HasCurrentMounts reports whether the workspace has the same mounts as the caller around
// the plan's sources. Where the host's mounts are private, as in a container,
// those made after a workspace never reach it.
func (w *Workspace) HasCurrentMounts(plan Plan) bool {
	return slices.Equal(mountsAround(plan, "self"), mountsAround(plan, fmt.Sprint(w.process.pid())))
}

func mountsAround(plan Plan, pid string) (mounts []string) {
	table, _ := os.ReadFile("/proc/" + pid + "/mountinfo")
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) < 5 || strings.HasSuffix(fields[4], Overlay{}.Merged()) {
			continue
		}
		device, root, point := fields[2], fields[3], unescapeMount(fields[4])+"/"
		if slices.ContainsFunc(plan.Mounts, func(m Mount) bool {
			return m.Kind.showsTree() && (strings.HasPrefix(point, m.Source+"/") || strings.HasPrefix(m.Source+"/", point))
		}) {
			mounts = append(mounts, device+" "+root+" "+point)
		}
	}
	slices.Sort(mounts)
	return mounts
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
