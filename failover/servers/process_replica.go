package servers

import (
	"context"
	"fmt"

	"github.com/quorumlock/quorumlock/failover/servers/link"
)

// processReplica follows its master through a link. Loopback replicates too fast
// for a kill to beat it, so the stream has to be held on the way.
type processReplica struct {
	*processServer
	master Server
	link   *link.Link
}

func (b *processBackend) StartReplica(ctx context.Context, master Server, cfg Config) (Replica, error) {
	s, err := b.start(ctx, cfg, "")
	if err != nil {
		return nil, err
	}
	r := &processReplica{processServer: s, master: master}
	err = b.own(func() (_ func() error, err error) {
		// Sentinels and their clients use this link too, and must not be held.
		r.link, err = link.NewSelective(master.Addr(), "PSYNC")
		return func() error { r.link.Close(); return nil }, err
	})
	if err != nil {
		return nil, err
	}
	if err := r.Follow(ctx, master, r.link.Addr()); err != nil {
		return nil, err
	}
	return r, nil
}

func (b *processBackend) StartSentinels(ctx context.Context, replica Replica, n int) (*Sentinels, error) {
	r, ok := replica.(*processReplica)
	if !ok {
		return nil, fmt.Errorf("cannot start Sentinels for a %T: need a replica of this back end", replica)
	}
	g, err := Watch(ctx, r.link.Addr(), n, func(config string) (Server, error) { return b.start(ctx, Config{}, config) })
	if err == nil {
		g.link = r.link
	}
	return g, err
}

func (r *processReplica) Sync(ctx context.Context) error { return r.SyncWith(ctx, r.master) }

func (r *processReplica) HoldReplication(context.Context) error {
	r.link.Hold(link.Both)
	return nil
}

func (r *processReplica) DropReplication(context.Context) error {
	r.link.Hold(link.Both)
	r.link.Cut()
	return nil
}

func (r *processReplica) ResumeReplication(context.Context) error {
	r.link.Heal()
	return nil
}
