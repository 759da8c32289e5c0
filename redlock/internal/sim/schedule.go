package sim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Schedule is all that decides a run. Any of its steps can be left out, and the rest still
// make a run that must keep every promise: the checks work out for themselves which
// conditions hold.
type Schedule struct {
	Setup Setup
	Steps []Step
}

// Millis is a duration, or the time since the start of a run.
type Millis int

// Forever is a Wait without a limit, or the For of a fault that never ends.
const Forever Millis = -1

func (m Millis) duration() time.Duration {
	if m == Forever {
		return never
	}
	return time.Duration(m) * time.Millisecond
}

// Setup is the fleet and its clients.
type Setup struct {
	// Seed draws lock values, the latency of each link, and each clock.
	Seed    uint64 `json:"seed"`
	Nodes   int    `json:"nodes"`
	Clients int    `json:"clients"`
	// InUse nodes were stamped long ago. Otherwise the fleet is new, and its servers have just
	// started unless they are Aged.
	InUse bool `json:"in_use,omitzero"`
	Aged  bool `json:"aged,omitzero"`
	// Replicated servers have a replica. AllKeys ones may evict anything.
	Replicated bool `json:"replicated,omitzero"`
	AllKeys    bool `json:"all_keys,omitzero"`
	// Blind is the number of nodes whose scripts may not call INFO.
	Blind int `json:"blind,omitzero"`
	// Strict is the number of clients with strict quarantine.
	Strict int `json:"strict,omitzero"`
	// StrayDelay, if set, is the last client's rejoin delay.
	StrayDelay Millis `json:"stray_delay,omitzero"`
	// Synced clients all know the true time of day.
	Synced bool `json:"synced,omitzero"`
	// Deaf is the number of clients that cannot subscribe.
	Deaf        int     `json:"deaf,omitzero"`
	NodeTimeout Millis  `json:"node_timeout"`
	RejoinDelay Millis  `json:"rejoin_delay"`
	Drift       float64 `json:"drift,omitzero"`
	// Patience is how long the transport waits for a reply: the node timeout, or more.
	Patience Millis `json:"patience"`
	// Latency is the most that a message takes one way, in microseconds.
	Latency int `json:"latency_us"`
	// NodeSkew and ClientSkew are the most that two of their clocks are apart at the start.
	NodeSkew   Millis `json:"node_skew,omitzero"`
	ClientSkew Millis `json:"client_skew,omitzero"`
}

// Action is what a step does.
type Action string

// Calls, by Client on Name.
const (
	Acquire      Action = "acquire"
	Once         Action = "once"
	Every        Action = "every"       // Keep is the period
	AcquireAll   Action = "acquire-all" // Name and the plain names after it
	Init         Action = "init"
	Inspect      Action = "inspect"
	ForceRelease Action = "force-release"
	Repair       Action = "repair"
	Forget       Action = "forget"
	Close        Action = "close" // and start a new locker
)

// Faults of Client.
const (
	Kill  Action = "kill" // and start a new locker
	Pause Action = "pause"
)

// Faults of the next call from Client to Node that has a request On, or any if On is empty.
const (
	Delay      Action = "delay"
	DelayReply Action = "delay-reply"
	Lose       Action = "lose"
	LoseReply  Action = "lose-reply"
	Repeat     Action = "repeat" // it is sent again, and the first copy runs after For
)

// Faults of all that passes between Client and Node.
const (
	CutRequests Action = "cut-requests"
	CutReplies  Action = "cut-replies"
)

// Faults of the server behind Node. Where it comes back with data, that is Lag old.
const (
	Freeze   Action = "freeze"
	Crash    Action = "crash"   // it comes back empty
	Restore  Action = "restore" // it comes back from a snapshot
	Promote  Action = "promote" // a replica takes over, with a clock of its own
	RollBack Action = "roll-back"
	Flush    Action = "flush"
	BackUp   Action = "back-up" // changes the replication id, and loses nothing
	Move     Action = "move"    // Node is a Cluster's slot, and moves to the server that To began on
)

// Faults that leave the marker as it is.
const (
	Evict     Action = "evict"      // every key that has an expiry
	EvictMeta Action = "evict-meta" // the hash with the marker, as only an allkeys policy can
	Delete    Action = "delete"     // the key of Name
	// Jump sets the server's clock ahead by For, and JumpWith also that of Client, who shares its machine.
	Jump     Action = "jump"
	JumpWith Action = "jump-with"
	JumpBack Action = "jump-back"
)

// Depose is Promote while the old master runs on. Client and the To clients after it go on
// reaching the old one for the time For, and cannot ask who the master is, unless On is "told".
const Depose Action = "depose"

// Step is one thing that happens to a run from outside.
type Step struct {
	At     Millis `json:"at"`
	Do     Action `json:"do"`
	Client int    `json:"client,omitzero"`
	Node   int    `json:"node,omitzero"`
	// For is how long a fault lasts, or a holder works. It works on after a loss.
	For Millis `json:"for,omitzero"`
	On  string `json:"on,omitzero"`
	Lag Millis `json:"lag,omitzero"`

	Name int    `json:"name,omitzero"`
	TTL  Millis `json:"ttl,omitzero"`
	// Wait is the caller's limit, and Cancel when it gives up regardless.
	Wait      Millis `json:"wait,omitzero"`
	Cancel    Millis `json:"cancel,omitzero"`
	NoRenewal bool   `json:"no_renewal,omitzero"`
	// Permits is set for one of so many permits, or with All for all of them.
	Permits int  `json:"permits,omitzero"`
	All     bool `json:"all,omitzero"`
	// Attended work keeps its lock after Close.
	Attended bool   `json:"attended,omitzero"`
	MaxHold  Millis `json:"max_hold,omitzero"`
	// Extend is how often the holder renews by hand.
	Extend Millis `json:"extend,omitzero"`
	// Keep is set for a run-once job that succeeds.
	Keep Millis `json:"keep,omitzero"`
	// Resumes makes the holder hand over. The handle is resumed after each of these times,
	// by client To and those after it. Whoever gets the lease hands it on, Hops times.
	Resumes []Millis `json:"resumes,omitzero"`
	Hops    int      `json:"hops,omitzero"`
	To      int      `json:"to,omitzero"`
}

// String has a line of JSON for the setup, and one for each step.
func (s Schedule) String() string {
	var text strings.Builder
	lines := json.NewEncoder(&text)
	_ = lines.Encode(s.Setup) // neither the types nor the writer can fail
	for _, step := range s.Steps {
		_ = lines.Encode(step)
	}
	return text.String()
}

// ParseTranscript reads the schedule in a transcript. Lines that start with # are the story.
func ParseTranscript(transcript []byte) (Schedule, error) {
	var s Schedule
	var lines bytes.Buffer
	for line := range bytes.Lines(transcript) {
		if line[0] != '#' {
			lines.Write(line)
		}
	}
	decoder := json.NewDecoder(&lines)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&s.Setup)
	for err == nil && decoder.More() {
		s.Steps = append(s.Steps, Step{})
		err = decoder.Decode(&s.Steps[len(s.Steps)-1])
	}
	if err != nil {
		return s, fmt.Errorf("transcript, after %d steps: %w", len(s.Steps), err)
	}
	return s, nil
}
