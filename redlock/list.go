package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/redlock/internal/protocol"
	"github.com/quorumlock/quorumlock/redlock/internal/protocol/tally"
	"github.com/quorumlock/quorumlock/redlock/internal/script"
	"github.com/quorumlock/quorumlock/redlock/internal/transport"
)

const (
	maxListed = 1_000_000
	// pageSize is how many names are looked at in one go. A node serves others in between.
	pageSize = 128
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
	for page := range slices.Chunk(found, pageSize) {
		statuses, err := l.listPage(ctx, page)
		if err != nil {
			return nil, err
		}
		list = append(list, statuses...)
	}
	return list, nil
}

func (l *Locker) listPage(ctx context.Context, page []entry) (list []Status, err error) {
	var keys, stems []string
	for _, e := range page {
		key, stem := l.prefix+e.name, script.Stem(l.prefix, e.name)
		if e.permit >= 0 {
			key, stems = stem+strconv.Itoa(e.permit), append(stems, stem)
		}
		keys = append(keys, key)
	}
	stems = slices.Compact(stems)
	permits := map[string]Status{}
	for i, c := range l.callEach(ctx, stems, (*protocol.Core).Survey) {
		var counted Status
		counted.addPermits(c.Sightings)
		permits[stems[i]] = counted
	}
	for i, c := range l.callEach(ctx, keys, (*protocol.Core).Inspect) {
		if !l.quorumSaw(c) {
			return nil, l.lookError(ctx, page[i].name, c)
		}
		s := l.status(page[i].name, c.Sightings)
		counted := permits[script.Stem(l.prefix, s.Name)]
		s.Permits, s.PermitsHeld = counted.Permits, counted.PermitsHeld
		if page[i].permit >= 0 {
			s.Owner = strings.TrimPrefix(fmt.Sprintf("%s (permit %d)", s.Owner, page[i].permit), " ")
		}
		noLock := slices.ContainsFunc(c.Sightings, func(s protocol.Sighting) bool { return s.Stored != nil && s.Stored.NoLock })
		if !noLock && (s.State == StateHeld || s.State == StateUnknown || s.DoneLeft != 0) {
			list = append(list, s)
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
	ctx, stopScans := context.WithCancel(ctx)
	defer stopScans()
	found := entries{set: map[entry]struct{}{}}
	page := func(keys []string) error { return cmp.Or(found.add(keys, l.prefix, prefix), l.interrupted(ctx)) }
	scan := func(n *transport.Node) error {
		for _, start := range []string{prefix, script.PermitHead + prefix} {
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
	var graceOver <-chan time.Time
	for whole := 0; whole+len(failed) < len(l.nodes); {
		select {
		case v := <-scanned:
			if v.Err != nil {
				failed = append(failed, v)
				break
			}
			whole++
			if whole == tally.Quorum(len(l.nodes)) {
				graceOver = time.After(l.rules.Grace())
			}
		case <-graceOver:
			return found.sorted(), nil
		case <-l.lifetime.Done():
		}
		if err := page(nil); err != nil {
			return nil, err
		}
	}
	if graceOver == nil {
		return nil, fmt.Errorf("%w: SCAN failed on %s", ErrNoQuorum, joinVotes(failed))
	}
	return found.sorted(), nil
}
