package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol/handle"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

func (g *rig) resume(h handle.Handle) *Call {
	call := &Call{}
	g.Resume(g.clock(), call, key, h, LeaseOptions{TTL: h.TTL})
	return call
}

func TestTheHandleOfTheLargestFleetHasAQuorumOfDeadlines(t *testing.T) {
	g := newRig(t, func(c *Config) { c.Nodes = script.MaxNodes })
	s := g.hold(LeaseOptions{})
	g.sleep(ms)
	h, _ := g.HandOver(g.clock(), s)
	assert.Len(t, h.Deadlines, tally.Quorum(script.MaxNodes))
}

// The nodes say yes, as they do when a late request of the sender has put its value back.
func TestAHandleEndsWithItsSendersValidity(t *testing.T) {
	for _, firstKind := range []bool{false, true} {
		for wait, resumes := range map[time.Duration]bool{9700 * ms: true, 9898 * ms: false, time.Hour: false} {
			g := newRig(t)
			s := g.hold(LeaseOptions{})
			h, _ := g.HandOver(g.clock(), s)
			if firstKind {
				h.Deadlines, h.Expiry = nil, h.Deadlines[0].At
			}
			g.sleep(wait)
			if resumes {
				assert.Equal(t, s.Token, g.granted(g.resume(h)).Token)
			} else {
				g.requireFailure(g.resume(h), Missing)
			}
		}
	}
}

func TestAResumeWhoseRepliesComeAfterTheHandlesEndFails(t *testing.T) {
	g := newRig(t, patient)
	h, _ := g.HandOver(g.clock(), g.hold(LeaseOptions{}))
	g.sleep(9 * time.Second)
	call := g.resume(h)
	g.obey()
	for _, f := range g.flights {
		result := f.to.run(f.Requests, g.clock())
		g.Deliver(Now{Time: g.time.Add(time.Second)}, &f.Batch, result)
	}
	g.requireFailure(call, Missing)
}

func TestAResumeThatItsReleaseHasPassedIsReleasedAgain(t *testing.T) {
	g := newRig(t)
	h, _ := g.HandOver(g.clock(), g.hold(LeaseOptions{}))
	g.sleep(ms)
	slow := g.fleet[2]
	slow.delay, slow.answers[script.Resume] = 5*ms, script.Reply{Answer: script.Late}
	s := g.granted(g.resume(h))
	g.release(s)
	g.until(func() bool { return len(slow.all(script.Resume)) == 1 })
	delete(slow.answers, script.Resume)
	g.sleep(time.Second)
	assert.Equal(t, "acquire resume release resume release", slow.ops())
}
