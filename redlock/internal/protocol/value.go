package protocol

import (
	"encoding/hex"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// value is what one attempt stores under the key, and its lease after it. Only their locker
// knows it, so only they delete or extend the key.
type value struct {
	key, text string
	mark      uint16
	// permits is set for a key that is one of so many permits.
	permits int
	// over stops acquires and renewals that have not left yet. It is set before the release.
	over bool
	// released is set once a delete has been queued for it.
	released bool
	// asked has the nodes that were sent the first request, and denied those that ran it once
	// and refused. askedAgain has those that were sent any later one.
	asked, denied, askedAgain nodeSet
}

func (v *value) mayBeOn() nodeSet { return v.asked&^v.denied | v.askedAgain }

func (v *value) request(op script.Op) script.Request {
	return script.Request{Op: op, Key: v.key, Value: v.text, Mark: v.mark, Permits: v.permits}
}

const randomBytes = script.ValueDigits / 2

func (c *Core) randomText(owner string) string {
	var random [2 * randomBytes]byte
	hex.Encode(random[:], c.draw())
	return string(random[:]) + ":" + owner
}

func (c *Core) newValue(key, owner string) *value {
	return &value{key: key, text: c.randomText(owner), mark: script.MarkOf(key)}
}

// cohort is attempts that begin together. They share a value and a proposed token, so that a
// node can serve them with a few commands in all.
type cohort struct {
	number      uint64
	text, owner string
	proposal    int64
	began       Time
	// lastUse has, for each token mark, the number of the last cohort with a key of that mark.
	lastUse [script.Marks]uint64
}

// cohortLife keeps a proposal close enough to the present to lie above other lockers' tokens.
const cohortLife = 500 * time.Microsecond

// joinCohort returns the value and the proposed token for a new attempt.
//
// A value serves at most one attempt for each key, ever. Otherwise "the key has my value" would
// grant twice, or the delete that follows a failed attempt could arrive late and free the next one.
func (c *Core) joinCohort(key, owner string) (*value, int64) {
	k, mark := &c.cohort, script.MarkOf(key)
	fits := k.number != 0 && k.owner == owner && c.now.Sub(k.began) < cohortLife
	if !fits || k.lastUse[mark] == k.number {
		k.number++
		k.text, k.owner, k.began = c.randomText(owner), owner, c.now
		k.proposal = max(1, c.wall) // fencing.go
	}
	k.lastUse[mark] = k.number
	return &value{key: key, text: k.text, mark: mark}, k.proposal
}
