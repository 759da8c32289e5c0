package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

const (
	maxListed = 1_000_000
	// listPage is how many names are looked at in one go. A node serves others in between.
	listPage = 128
)

// List returns the held locks and the done jobs whose names start with prefix, which is plain
// text, sorted by name. A lock that silent nodes may hold is listed as [StateUnknown].
// Each held permit is an entry under its lock's name, with " (permit 3)" after the owner.
//
// With an empty prefix, only keys whose values look like this library's or redsync's are listed.
//
// It is no snapshot: it walks all keys of each node with SCAN, a few hundred at a time. It
// returns [ErrNoQuorum] if too few nodes answer, and an error past 1,000,000 entries.
func (l *Locker) List(ctx context.Context, prefix string) ([]Status, error) {
	found, err := l.findEntries(ctx, prefix)
	if err != nil {
		return nil, err
	}
	list := make([]Status, 0, len(found))
	for page := range slices.Chunk(found, listPage) {
		keys := make([]string, len(page))
		for i, e := range page {
			if keys[i] = l.prefix + e.name; e.permit >= 0 {
				keys[i] = l.permitKey(e.name, e.permit)
			}
		}
		for i, c := range l.callEach(ctx, keys, l.core.Survey) {
			if !l.quorumSaw(c) {
				return nil, l.lookError(ctx, page[i].name, c)
			}
			s := l.status(page[i].name, c.Sightings)
			if page[i].permit >= 0 {
				s.Owner = strings.TrimPrefix(fmt.Sprintf("%s (permit %d)", s.Owner, page[i].permit), " ")
			}
			if slices.ContainsFunc(c.Sightings, func(s protocol.Sighting) bool { return s.Stored != nil && s.Stored.NoLock }) {
				continue
			}
			if s.State == StateHeld || s.State == StateUnknown || s.DoneLeft != 0 {
				list = append(list, s)
			}
		}
	}
	return list, nil
}

// entry is a lock or job that some node has a key for. permit is -1 for the name itself.
type entry struct {
	name   string
	permit int
}

// entries collects what the scans of all nodes find.
type entries struct {
	mu  sync.Mutex
	set map[entry]struct{}
}

var errTooMany = fmt.Errorf("redlock: more than %d names to list; give a longer prefix", maxListed)

func (e *entries) add(keys []string, keyPrefix, namePrefix string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, key := range keys {
		found := entry{key[len(keyPrefix):], -1}
		if name, permit, ok := parsePermit(found.name); ok {
			found = entry{name, permit}
		}
		if strings.HasPrefix(found.name, namePrefix) && found.name != "" && !strings.HasPrefix(found.name, script.Reserved) {
			e.set[found] = struct{}{}
		}
	}
	if len(e.set) > maxListed {
		return errTooMany
	}
	return nil
}

func (e *entries) sorted() []entry {
	e.mu.Lock()
	defer e.mu.Unlock()
	list := make([]entry, 0, len(e.set))
	for found := range e.set {
		list = append(list, found)
	}
	slices.SortFunc(list, func(a, b entry) int { return cmp.Or(strings.Compare(a.name, b.name), a.permit-b.permit) })
	return list
}

// findEntries needs a quorum of whole scans: a held lock is on one of any quorum.
func (l *Locker) findEntries(ctx context.Context, prefix string) ([]entry, error) {
	found := entries{set: map[entry]struct{}{}}
	page := func(keys []string) error { return cmp.Or(found.add(keys, l.prefix, prefix), l.interrupted(ctx)) }
	scan := func(n *transport.Node) error {
		for _, start := range []string{prefix, permitHead + prefix} {
			if err := n.ScanLocks(ctx, l.prefix+start, page); err != nil {
				return err
			}
		}
		return n.ScanRecords(ctx, l.prefix+prefix, page)
	}
	scanned := make(chan Vote, len(l.nodes))
	for _, n := range l.nodes {
		go func() { scanned <- Vote{Node: n.Label, Outcome: VoteFailed, Err: scan(n)} }()
	}

	var failed []Vote
	for range l.nodes {
		select {
		case v := <-scanned:
			if v.Err != nil {
				failed = append(failed, v)
			}
		case <-l.lifetime.Done():
		}
		if err := page(nil); err != nil {
			return nil, err
		}
	}
	if len(l.nodes)-len(failed) < tally.Quorum(len(l.nodes)) {
		return nil, fmt.Errorf("%w: SCAN failed on %s", ErrNoQuorum, joinVotes(failed))
	}
	return found.sorted(), nil
}
