package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func TestAPermitWaitThatIsCancelledSaysWhy(t *testing.T) {
	g := newRig(t)
	call := &Call{}
	g.AcquirePermits(g.clock(), call, key, Share{Stem: "stem:", Permits: 2}, LeaseOptions{TTL: 10 * time.Second})
	g.obey()
	g.slow(hang) // the gate is on its way already
	g.sleep(100 * ms)
	g.Cancel(g.clock(), call)
	g.requireFailure(call, NoQuorum)
}

func TestABundleThatMayNotWaitBreaksASplitVote(t *testing.T) {
	g := newRig(t)
	g.fleet[1].answers[script.Acquire], g.fleet[2].answers[script.Acquire] = no, no
	call := &Call{}
	g.AcquireAll(g.clock(), call, []string{key}, 1, LeaseOptions{TTL: 10 * time.Second})
	g.until(func() bool { return len(g.fleet[2].all(script.Acquire)) == 1 })
	g.grant()
	assert.Len(t, g.await(call).Leases, 1)
}
