package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
)

// A Kind is a way to harm a node or a link, such as "restart" or "partition".
type Kind string

// The faults of nodes, and of the links between clients and nodes.
const (
	kill         = Kind(faults.Kill)
	restart      = Kind(faults.Restart)
	staleRestart = Kind(faults.StaleRestart)
	freeze       = Kind(faults.Freeze)
	partition    = Kind(faults.Partition)
	delay        = Kind(faults.Delay)
	lateRequests = Kind(faults.LateRequests)
	lostReplies  = Kind(faults.LostReplies)
	cut          = Kind(faults.Cut)
)

// lateRequests and lostReplies, on the links between clients and the register.
const (
	lateWrites Kind = "late-writes"
	lostAcks   Kind = "lost-acks"
)

var ofRegister = map[Kind]faults.Kind{lateWrites: faults.LateRequests, lostAcks: faults.LostReplies}

// A Fault is one entry of the schedule. Nodes and clients count from 1. In a Cluster,
// the nodes are shards.
type Fault struct {
	Kind    Kind          `json:"kind"`
	At      time.Duration `json:"at_ns"`
	For     time.Duration `json:"for_ns"`
	Nodes   []int         `json:"nodes,omitempty"`
	Clients []int         `json:"clients,omitempty"`
	Delay   time.Duration `json:"delay_ns,omitempty"` // each way
	To      int           `json:"to,omitempty"`       // the shard that a slot moves to
}

func (f Fault) end() time.Duration { return f.At + f.For }

// wipes reports whether the fault's nodes have lost data by its end.
func (f Fault) wipes() bool { return f.Kind == kill || f.Kind == restart || f.Kind == staleRestart }

func (f Fault) String() string {
	s := string(f.Kind)
	if f.Delay > 0 {
		s += " " + f.Delay.String()
	}
	s += list(" node", f.Nodes) + list(" client", f.Clients)
	if f.To > 0 {
		s += fmt.Sprint(" to node ", f.To)
	}
	if f.For > 0 {
		s += fmt.Sprintf(" for %s", f.For)
	}
	return s
}

func list(noun string, numbers []int) string {
	if len(numbers) == 0 {
		return ""
	}
	var words []string
	for _, n := range slices.Sorted(slices.Values(numbers)) {
		words = append(words, strconv.Itoa(n))
	}
	return noun + " " + strings.Join(words, ",")
}
