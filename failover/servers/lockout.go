package servers

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Lockout interrupts replication where no link fits between the two servers. The replica
// is disconnected, and tries to come back as a user that does not exist.
type Lockout struct{ Replica *redis.Client }

// HoldReplication implements Replica.
func (l Lockout) HoldReplication(ctx context.Context) error {
	if err := l.logInAs(ctx, "locked-out", "locked-out"); err != nil {
		return err
	}
	return l.Replica.ClientKillByFilter(ctx, "TYPE", "master").Err()
}

// DropReplication implements Replica. Only the master has the held writes.
func (l Lockout) DropReplication(ctx context.Context) error { return l.HoldReplication(ctx) }

// ResumeReplication implements Replica.
func (l Lockout) ResumeReplication(ctx context.Context) error {
	return l.logInAs(ctx, "", l.Replica.Options().Password)
}

func (l Lockout) logInAs(ctx context.Context, user, password string) error {
	if err := l.Replica.ConfigSet(ctx, "masteruser", user).Err(); err != nil {
		return err
	}
	return l.Replica.ConfigSet(ctx, "masterauth", password).Err()
}
