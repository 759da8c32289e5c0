// Package model is as much of Redis as the lock's scripts use, with a clock that its caller
// sets. It runs the real Lua. A test plays the same calls here and on a real server.
package model

import (
	"maps"
	"slices"
)

// Identity is what INFO tells of a server's past.
type Identity struct {
	RunID, ReplID, FormerReplID string
	// Followed is the number of bytes that it has had from a master.
	Followed int64
	// Backlog is set once it has had a replica.
	Backlog bool
	// Started is when the process began, in microseconds on its clock.
	Started int64
	// Flushed is set after FLUSHALL, and Evicted after an eviction.
	Flushed, Evicted bool
	// Blind is set if scripts may not call INFO.
	Blind bool
	// Policy is its maxmemory-policy if it has a memory limit.
	Policy string
}

// Redis is one server, or one slot of a Cluster's master.
type Redis struct {
	*Identity
	// Clock is in microseconds since 1970, and stands still during a call.
	Clock int64
	Keys  Keys
	// Published grows with every PUBLISH, until the caller empties it.
	Published []Message
}

// Message is one PUBLISH.
type Message struct{ Channel, Payload string }

// Keys may have entries that have expired. [Redis.Lookup] leaves those out.
type Keys map[string]*Entry

// Entry is a string, unless it has Fields or Members.
type Entry struct {
	Text   string
	Fields map[string]string
	// Members is a sorted set in which every score is 0.
	Members []string
	// Expires is the last millisecond in which the key exists, or 0 for none.
	Expires int64
}

// Clone returns a snapshot.
func (k Keys) Clone() Keys {
	clone := make(Keys, len(k))
	for key, e := range k {
		clone[key] = &Entry{e.Text, maps.Clone(e.Fields), slices.Clone(e.Members), e.Expires}
	}
	return clone
}

func (r *Redis) millis() int64 { return r.Clock / 1000 }

// Lookup returns nil for a key that does not exist now.
func (r *Redis) Lookup(key string) *Entry {
	e := r.Keys[key]
	if e != nil && e.Expires != 0 && r.millis() > e.Expires {
		delete(r.Keys, key)
		return nil
	}
	return e
}

// Text returns "" for a key that does not exist now.
func (r *Redis) Text(key string) string {
	if e := r.Lookup(key); e != nil {
		return e.Text
	}
	return ""
}
