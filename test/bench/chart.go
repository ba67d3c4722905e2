package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	chartWidth, plotLeft, plotWidth = 820, 345, 410
	plotTop, rowHeight              = 68, 24
)

// plotMost is the largest target that the chart has room for.
const plotMost = 5

// chart draws the time that opty takes for each measure, as a multiple of its
// baseline's. Rates are inverted, so a shorter bar is always better. The rows for
// very large projects are left out, since they would dwarf the others.
func chart(rows []row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.against == "" || !r.hasTarget() || r.atMost > plotMost })
	cost := func(r row) (figure, target float64) {
		if r.atLeast > 0 {
			return 1 / r.score(), 1 / r.atLeast
		}
		return r.score(), r.atMost
	}
	most := 1.0
	for _, r := range rows {
		figure, target := cost(r)
		most = math.Ceil(max(most, figure, target))
	}
	x := func(ratio float64) float64 { return plotLeft + plotWidth*ratio/most }
	bottom := plotTop + rowHeight*len(rows)

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#1f2328">`, chartWidth, bottom+34)
	add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	add(`<text x="16" y="26" font-size="15" font-weight="bold">Time taken, as a multiple of the baseline's</text>`)
	add(`<text x="16" y="46" fill="#59636e">Shorter is better. A black mark is the target, and an orange bar misses it.</text>`)
	for tick := 0.0; tick <= most; tick += math.Ceil(most / 8) {
		add(`<path d="M%.1f %dV%d" stroke="#d1d9e0"/>`, x(tick), plotTop-4, bottom+4)
		add(`<text x="%.1f" y="%d" text-anchor="middle" fill="#59636e">%g×</text>`, x(tick), bottom+20, tick)
	}
	for i, r := range rows {
		figure, target := cost(r)
		y, colour := plotTop+rowHeight*i, map[bool]string{true: "#2f6fb7", false: "#d9822b"}[r.met()]
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, plotLeft-10, y+16, html.EscapeString(strings.ReplaceAll(r.measure, "`", "")))
		add(`<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, plotLeft, y+5, x(figure)-plotLeft, colour)
		add(`<path d="M%.1f %dv20" stroke="#1f2328" stroke-width="2"/>`, x(target), y+2)
		add(`<text x="%d" y="%d" text-anchor="end">%.2f×</text>`, chartWidth-16, y+16, figure)
	}
	add(`</svg>`)
	return svg.String()
}
