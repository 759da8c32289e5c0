package driver

import (
	"context"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
)

// Call is a [protocol.Call] that a goroutine can wait for. The API embeds it in a type of its own.
type Call struct {
	protocol.Call
	done chan struct{}
	next *Call
}

// Caller is a type that embeds [Call].
type Caller interface{ call() *Call }

func (c *Call) call() *Call { return c }

func callOf(call *protocol.Call) *Call {
	caller, _ := call.Tag.(Caller)
	return caller.call()
}

// Prepare readies a call to be handed to the core, with its caller as the Tag.
func (d *Driver) Prepare(caller Caller) {
	c := caller.call()
	c.Tag = caller
	c.done, _ = d.doneChannels.Get().(chan struct{})
	if c.done == nil {
		c.done = make(chan struct{}, 1)
	}
}

// Await returns when the core has finished the call. If ctx ends first, it has the core cancel it.
func (d *Driver) Await(ctx context.Context, c *Call) {
	defer d.doneChannels.Put(c.done)
	ended := ctx.Done()
	if ended == nil {
		<-c.done
		return
	}
	select {
	case <-c.done:
	case <-ended:
		d.core.Cancel(d.enter(), &c.Call)
		d.leave()
		<-c.done
	}
}
