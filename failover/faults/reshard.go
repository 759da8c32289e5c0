package faults

import (
	"context"
	"errors"

	"github.com/quorumlock/quorumlock/failover/servers"
)

// beginReshard leaves the fault's slot half-way, with one of its keys on the new master.
func (f *Fault) beginReshard(ctx context.Context, c *servers.Cluster) (err error) {
	// Replicas do not know of a move, so a failover in a stall of the machine would leave it beyond finishing.
	if err := c.AllowFailovers(ctx, false); err != nil {
		return err
	}
	if f.move, err = c.BeginMove(ctx, f.Slot, f.Servers[0].(*servers.Member)); err != nil {
		return err
	}
	keys, err := f.move.From.Client().ClusterGetKeysInSlot(ctx, f.Slot, 1).Result()
	if len(keys) == 0 {
		return err
	}
	return f.move.Migrate(ctx, keys...)
}

func (f *Fault) endReshard(ctx context.Context, c *servers.Cluster) error {
	return errors.Join(f.move.Finish(ctx), c.AllowFailovers(ctx, true))
}
