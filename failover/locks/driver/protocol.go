package driver

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
)

const (
	opInit    = "init"
	opAcquire = "acquire"
	opRelease = "release"

	eventRenewed = "renewed"
	eventLost    = "lost"
)

type request struct {
	ID   int64  `json:"id"`
	Op   string `json:"op"`
	Name string `json:"name,omitempty"`
	*settings
}

// settings are a lock.Config, with two of its fields in the protocol's terms.
type settings struct {
	lock.Config
	TTLMillis int64 `json:"ttl_ms"`
	Renew     bool  `json:"renew"`
}

// A message is an answer or an event. Fields that it does not know are left to the driver.
type message struct {
	ID    int64    `json:"id"`
	OK    bool     `json:"ok"`
	Held  bool     `json:"held"`
	Error *string  `json:"error"`
	Skip  *string  `json:"skip"`
	Token int64    `json:"token"`
	Valid *float64 `json:"valid_ms"`
	Event string   `json:"event"`
	// Cluster answers the setting of that name. A driver that has never heard of it
	// would take the members for independent masters.
	Cluster bool `json:"cluster"`
	// Round has the votes of an attempt. Only Serve sends it.
	Round *lock.Round `json:"quorumlock_round"`
}

// maxValid keeps a validity within what a time.Duration can hold.
const maxValid = 365 * 24 * time.Hour

// parse reads a line that came while pending, which may be nil, had no answer yet.
func parse(line []byte, pending *request) (m message, err error) {
	if err := json.Unmarshal(line, &m); err != nil {
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
			return m, fmt.Errorf("gave %q a value that does not fit it", mistyped.Field)
		}
		return m, errors.New("printed a line that is not a JSON object; anything else belongs on stderr")
	}
	outcomes := slices.DeleteFunc([]bool{m.OK, m.Held, m.Error != nil, m.Skip != nil}, func(set bool) bool { return !set })
	switch {
	case m.Event == eventRenewed || m.Event == eventLost:
		return m, nil
	case m.Event != "":
		return m, fmt.Errorf("reported an event that is neither %q nor %q", eventRenewed, eventLost)
	case pending == nil:
		return m, errors.New("answered when nothing was asked")
	case m.ID != pending.ID:
		return m, fmt.Errorf(`answered %s without its "id", %d`, pending.Op, pending.ID)
	case len(outcomes) != 1 || m.Held && pending.Op != opAcquire || m.Skip != nil && pending.Op != opInit:
		choices := map[string]string{opInit: `, "skip"`, opAcquire: `, "held":true`}[pending.Op]
		return m, fmt.Errorf(`answered %s without exactly one of "ok":true%s and "error"`, pending.Op, choices)
	case m.Token < 0:
		return m, errors.New("gave a negative token")
	}
	return m, nil
}

// validUntil counts from now. Counting from the request would subtract the time that the
// attempt took on the lock's behalf, which is what slow-grant tests.
func (m message) validUntil() time.Time {
	if m.Valid == nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(min(max(*m.Valid, 0)*float64(time.Millisecond), float64(maxValid))))
}
