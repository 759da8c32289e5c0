package driver

import (
	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/outbox"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
)

// senders are the goroutines that carry batches to one node.
type senders struct {
	running, idle int
	// summoned is set while one is on its way to the core.
	summoned bool
	wake     chan struct{}
}

func (d *Driver) callSender(node int) {
	switch s := &d.senders[node]; {
	case s.idle > 0:
		s.summoned = true
		s.idle--
		s.wake <- struct{}{}
	case s.running < outbox.MaxInFlight:
		if s.wake == nil {
			s.wake = make(chan struct{}, 1)
		}
		s.summoned = true
		s.running++
		go d.runSender(node)
	}
}

// runSender carries batches to a node until the driver stops. It asks for a batch only when
// it is running, so all that arrived while it woke up goes along.
func (d *Driver) runSender(node int) {
	s, sender := &d.senders[node], d.nodes[node].NewSender()
	defer sender.Close()
	var batch protocol.Batch
	for awake := true; awake; _, awake = <-s.wake {
		now := d.enter()
		s.summoned = false
		for d.core.Take(now, node, &batch) {
			d.leave()
			result := sender.Send(batch.Batch)
			now = d.enter()
			d.core.Deliver(now, &batch, result)
		}
		s.idle++
		d.leave()
	}
}

func (d *Driver) confirm(node int) {
	answer := d.nodes[node].Confirm()
	d.core.Confirmed(d.enter(), node, answer)
	d.leave()
}

func (d *Driver) listen() {
	for i, n := range d.nodes {
		go n.Listen(d.lifetime, func(working bool) {
			d.core.Listening(d.enter(), i, working)
			d.leave()
		}, func(key string, called script.Ticket) {
			d.core.WakeUp(d.enter(), key, called)
			d.leave()
		})
	}
}
