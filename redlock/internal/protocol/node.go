package protocol

import (
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/nodeclock"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// node is what a locker knows of one node, and has yet to send it.
type node struct {
	index  int
	queues outbox.Queues[*round]
	pace   outbox.Pace
	// busy counts the requests in flight per token mark. A request waits for those on its key,
	// so a delete never overtakes its acquire on another connection, nor the next acquire it.
	busy [script.Marks]uint16
	// blocked is set while every queued request waits for a batch in flight, or for a confirmation.
	blocked bool
	// stopped is set once Close has given up on the node, or sent it all.
	stopped bool

	clock  nodeclock.Clock
	master master
	// stamp is the node's last stored marker. seen is the same, if the node need not check itself again.
	stamp, seen *script.Stamp
	// votes is set if that marker was out of quarantine.
	votes bool
	// replaceable is set for good once the node is seen to have had a replica or a master.
	replaceable bool

	upkeep, nextBatch timer
}
