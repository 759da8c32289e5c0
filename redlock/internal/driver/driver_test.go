package driver

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

type deaf struct{}

func (deaf) Apply(*protocol.Event)  {}
func (deaf) Report(*protocol.Event) {}

// Go's timers do not count a suspend, so one that was set before it would fire too late.
func TestTheTimerFollowsAStepOfTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := New(t.Context(), protocol.Config{Nodes: 1, NodeTimeout: time.Hour}, nil, deaf{})
		c := &Call{}
		d.Prepare(c)
		d.Do(func(core *protocol.Core, now protocol.Now) { core.Inspect(now, &c.Call, "key") }) // nothing carries it to a node
		start := time.Now()
		d.Suspend(59 * time.Minute)
		d.Do(func(*protocol.Core, protocol.Now) {})
		d.Await(t.Context(), c)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}
