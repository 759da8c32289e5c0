package history

import "time"

// Snapshot is what the servers stored at one instant. The checker does not read it: it
// is there to show why a run went as it did.
type Snapshot struct {
	// At is when the reading began, so the events up to At had happened.
	At      time.Duration `json:"at_ns"`
	Nodes   []NodeState   `json:"nodes"`
	Counter Counter       `json:"counter"`
}

// NodeState is one Redis server's part of a Snapshot.
type NodeState struct {
	Node    string `json:"node"`           // the name of its Lane
	Down    bool   `json:"down,omitempty"` // it did not answer, and the rest is zero
	Replica bool   `json:"replica,omitempty"`

	Key   string `json:"key,omitempty"` // the lock's key, if the node has it
	Value string `json:"value,omitempty"`
	// Owner is what follows the first colon in the key's value. The built-in locks put
	// the client's name there.
	Owner    string        `json:"owner,omitempty"`
	TimeLeft time.Duration `json:"time_left_ns,omitempty"` // negative for a key that never expires

	Clock time.Time `json:"clock,omitzero"` // the node's own wall clock
	// ClockAhead is how far that is ahead of the harness's, at least.
	ClockAhead time.Duration `json:"clock_ahead_ns,omitempty"`
	// Quarantine is how long the node's vote does not count, as redlock.Locker.Check
	// gives it. It is zero for every lock but redlock.
	Quarantine time.Duration `json:"quarantine_ns,omitempty"`
}

// Counter is the resource that the lock protects.
type Counter struct {
	Value int64 `json:"value"`
	Token int64 `json:"token,omitempty"` // the highest that it has seen
}
