package servers

import (
	"context"
	"fmt"
	"net"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// Move is a slot on its way to another master, by the steps of redis-cli --cluster reshard.
type Move struct {
	Slot     int
	From, To *Server
}

// BeginMove marks slot as moving to the master to. Its keys stay where they are.
func (c *Cluster) BeginMove(ctx context.Context, slot int, to *Server) (*Move, error) {
	from, err := c.Master(ctx, slot)
	if err != nil {
		return nil, err
	}
	if err := to.do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID); err != nil {
		return nil, err
	}
	return &Move{Slot: slot, From: from, To: to}, from.do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID)
}

// Migrate moves the named keys.
func (v *Move) Migrate(ctx context.Context, keys ...string) error {
	host, port, _ := net.SplitHostPort(v.To.Addr())
	args := []any{"MIGRATE", host, port, "", 0, proc.ReadyTimeout.Milliseconds()}
	if password := v.To.Client().Options().Password; password != "" {
		args = append(args, "AUTH", password)
	}
	args = append(args, "KEYS")
	for _, key := range keys {
		args = append(args, key)
	}
	return v.From.do(ctx, args...)
}

// Finish moves the remaining keys, and gives the slot to its new master.
func (v *Move) Finish(ctx context.Context) error {
	for {
		keys, err := v.From.Client().ClusterGetKeysInSlot(ctx, v.Slot, 10).Result() // as many as redis-cli moves at a time
		if err != nil {
			return fmt.Errorf("list the keys of slot %d on %s: %w", v.Slot, v.From.Addr(), err)
		}
		if len(keys) == 0 {
			break
		}
		if err := v.Migrate(ctx, keys...); err != nil {
			return err
		}
	}
	// The target comes first, or the two would send clients to each other. The rest hear by gossip.
	if err := v.To.do(ctx, "CLUSTER", "SETSLOT", v.Slot, "NODE", v.To.ID); err != nil {
		return err
	}
	return v.From.do(ctx, "CLUSTER", "SETSLOT", v.Slot, "NODE", v.To.ID)
}
