package driver

import (
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// reading returns a time whose two clocks have advanced from start by different amounts.
// Package time offers no way to make one; only a suspend or a clock step does.
func reading(t *testing.T, start time.Time, wall, monotonic time.Duration) time.Time {
	t.Helper()
	now := start.Add(wall)
	(*struct {
		_         uint64
		monotonic time.Duration
	})(unsafe.Pointer(&now)).monotonic += monotonic - wall
	require.Equal(t, monotonic, now.Sub(start), "the layout of time.Time has changed")
	return now
}

// elapsed returns the time that a new clock has seen pass when it gets these readings. The last repeats.
func elapsed(start time.Time, readings ...time.Time) time.Duration {
	var c clock
	c.epoch.Store(&epoch{real: start})
	return c.read(func() time.Time {
		now := readings[0]
		if len(readings) > 1 {
			readings = readings[1:]
		}
		return now
	}).Time.Sub(0)
}

func TestALeaseIsOverWhenEitherClockSaysSo(t *testing.T) {
	t.Parallel()
	start := time.Now()
	assert.Equal(t, time.Minute, elapsed(start, reading(t, start, time.Minute, time.Second)), "after a suspend")
	assert.Equal(t, time.Minute, elapsed(start, reading(t, start, -time.Hour, time.Minute)), "after the clock was set back")
}

func TestOneOddReadingIsNoStep(t *testing.T) {
	t.Parallel()
	start := time.Now()
	assert.Equal(t, time.Second, elapsed(start, reading(t, start, time.Minute, time.Second), start.Add(time.Second)))
}
