// Package check is the harness's one test of mutual exclusion: a violation is an
// entry while another holder is inside, however briefly. It goes by order and not by
// time, so a coarse clock cannot hide one.
package check

import (
	"slices"
	"sync"
)

// Monitor watches the critical section of one lock name. The zero value is ready,
// and safe for concurrent use.
type Monitor[H comparable] struct {
	mu     sync.Mutex
	inside []H
}

// Enter returns the holders that are inside already, in their order of entry.
func (m *Monitor[H]) Enter(holder H) (met []H) {
	m.mu.Lock()
	defer m.mu.Unlock()
	met = slices.Clone(m.inside)
	m.inside = append(m.inside, holder)
	return met
}

// Leave undoes one Enter of holder.
func (m *Monitor[H]) Leave(holder H) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.Index(m.inside, holder); i >= 0 {
		m.inside = slices.Delete(m.inside, i, i+1)
	}
}
