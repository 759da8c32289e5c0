package bench

import (
	"fmt"
	"math"
)

// A metric is a measured quantity.
type metric struct {
	name   string // in the JSON, with its unit
	label  string
	format func(float64) string
}

// The metrics that several workloads have.
var (
	rate          = metric{"cycles_per_second", "cycles/s", count}
	medianAcquire = metric{"median_acquire_seconds", "median acquire", seconds}
	frozenCycle   = metric{"frozen_cycle_seconds", "frozen cycle", seconds}
	worstWait     = metric{"worst_wait_seconds", "worst wait", seconds}
)

func count(v float64) string   { return grouped(int(math.Round(v))) }
func tenths(v float64) string  { return fmt.Sprintf("%.1f", v) }
func times(v float64) string   { return fmt.Sprintf("%.2fx", v) }
func percent(v float64) string { return fmt.Sprintf("%.1f%%", 100*v) }

func seconds(v float64) string {
	switch {
	case v >= 1:
		return fmt.Sprintf("%.2f s", v)
	case v >= 0.1:
		return fmt.Sprintf("%.0f ms", v*1e3)
	}
	return fmt.Sprintf("%.2f ms", v*1e3)
}

func bytes(v float64) string {
	if math.Abs(v) >= 1e6 {
		return fmt.Sprintf("%.1f MB", v/1e6)
	}
	return fmt.Sprintf("%.2f KB", v/1e3)
}

// grouped writes 1234567 as 1,234,567. n is not negative.
func grouped[N int | int64](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
