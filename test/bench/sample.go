package main

import (
	"math"
	"os/exec"
	"slices"
	"time"
)

// rest lets one contender's background work finish before the next is timed:
// opty builds a spare, and the kernel takes apart the namespaces of both.
const rest = 100 * time.Millisecond

// A trial takes one sample, and a block takes several in a row.
type (
	trial func() (float64, error)
	block func() ([]float64, error)
)

// interleave returns the median of each contender's samples. They take turns by
// the block, and a different one goes first in each round.
func (w *world) interleave(rounds int, contenders ...block) ([]float64, error) {
	samples := make([][]float64, len(contenders))
	for round := range int(math.Ceil(max(float64(rounds)*w.scale, 1))) {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			time.Sleep(rest)
			more, err := contenders[i]()
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], more...)
		}
	}
	medians := make([]float64, len(samples))
	for i, s := range samples {
		slices.Sort(s)
		medians[i] = (s[(len(s)-1)/2] + s[len(s)/2]) / 2
	}
	return medians, nil
}

// series drops a first sample, so that each one kept follows its like by the gap.
func series(count int, gap time.Duration, t trial) block {
	return func() ([]float64, error) {
		samples := make([]float64, count+1)
		for i := range samples {
			var err error
			if samples[i], err = t(); err != nil {
				return nil, err
			}
			time.Sleep(gap)
		}
		return samples[1:], nil
	}
}

func single(t trial) block {
	return func() ([]float64, error) {
		sample, err := t()
		return []float64{sample}, err
	}
}

// timed runs a whole process.
func (w *world) timed(argv ...string) trial {
	return func() (float64, error) { return w.clock(w.command(argv...)) }
}

func (w *world) clock(cmd *exec.Cmd) (float64, error) {
	start := time.Now()
	err := w.run(cmd)
	return millisecondsSince(start), err
}

func millisecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1000 }
