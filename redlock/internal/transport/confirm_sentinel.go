package transport

import (
	"context"
	"errors"
)

// confirmBySentinels confirms the master that a majority of all the group's Sentinels name.
// Without a majority it asks the replicas.
func (n *Node) confirmBySentinels(ctx context.Context) (Info, error) {
	choice, err := n.group.follow(ctx)
	if err != nil {
		return nil, err
	}
	if !choice.byMajority {
		master, err := n.confirmWithoutMajority(ctx)
		return master, atMaster(choice.addr, err)
	}

	master, err := within(ctx, func() (Info, error) { return n.identify(ctx, n.pool()) })
	if err == nil && n.group.master() != choice.addr {
		// A dial has asked the Sentinels meanwhile, so the answer may be another server's.
		err = errors.New("the Sentinels have just named another")
	}
	if err != nil {
		err = atMaster(choice.addr, err)
		if confirmed := n.confirmedAddr; confirmed != "" && confirmed != choice.addr {
			return nil, &Mistake{Problem: "the Sentinels name a new master, but " + n.Explain(err).Err.Error(), Remedy: "wait for the failover to end", contested: true}
		}
		return nil, err
	}
	n.confirmedAddr, n.confirmedReplID = choice.addr, master.replID()
	n.group.confirmed.Store(true)

	// This is for hidden Sentinels, and for a time when these are away. If it fails, the next confirmation tries again.
	_, _ = within(ctx, func() (masterHistory, error) { return n.recordReplicas(ctx, n.pool(), master, choice.addr) })
	return master, nil
}

// confirmWithoutMajority asks the replicas. They show that nobody has replaced this master, but not
// that one which it replaced is out of use: most Sentinels may not have heard of the failover.
// The server cannot tell, as a restart makes it forget a promotion. So a majority must have named it once.
func (n *Node) confirmWithoutMajority(ctx context.Context) (Info, error) {
	master, err := n.confirmByReplicas(ctx, n.pool())
	if err == nil && master.replID() != n.confirmedReplID {
		return nil, &Mistake{Problem: "no majority of the Sentinels has named it to this locker, and they may name another", Remedy: n.sentinelRemedy()}
	}
	return master, err
}
