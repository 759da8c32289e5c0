package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
	"github.com/quorumlock/quorumlock/failover/servers"
)

// A Fault is one entry of the schedule. Nodes and clients count from 1. In a Cluster,
// the nodes are shards, and mean whichever member has the role just then.
type Fault struct {
	Kind    faults.Kind   `json:"kind"`
	At      time.Duration `json:"at_ns"`
	For     time.Duration `json:"for_ns"`
	Nodes   []int         `json:"nodes,omitempty"` // none for a fault of the register's links
	Clients []int         `json:"clients,omitempty"`
	Delay   time.Duration `json:"delay_ns,omitempty"` // each way, or a clock's step
	To      int           `json:"to,omitempty"`       // the shard that a slot moves to
}

func (f Fault) end() time.Duration { return f.At + f.For }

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
	sorted := strings.Trim(fmt.Sprint(slices.Sorted(slices.Values(numbers))), "[]")
	return noun + " " + strings.ReplaceAll(sorted, " ", ",")
}

// A deck is a topology and the rounds of faults that suit it.
type deck struct {
	topology servers.Topology
	rounds   []round
	gap      [2]int64 // the least and the most milliseconds between rounds
}

// A round returns overlapping faults, timed from its own start. It harms no node in two ways at once.
type round func(*dealer) []Fault

// schedule returns the faults of a run in order of their start. It depends on
// nothing but its arguments, and a shorter run is a prefix of a longer one.
//
// Rounds are dealt from the shuffled deck instead of drawn independently, so that
// no seed leaves a kind of round out for long.
func (k deck) schedule(seed int64, length time.Duration) []Fault {
	d := &dealer{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), nodes: k.topology.Masters}
	schedule := []Fault{}
	for now := time.Duration(0); ; {
		start := now + d.millis(k.gap[0], k.gap[1])
		round := deal(d, &d.rounds, k.rounds)(d)
		for i := range round {
			round[i].At += start
			now = max(now, round[i].end())
		}
		if now > length {
			return schedule
		}
		slices.SortStableFunc(round, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
		schedule = append(schedule, round...)
	}
}

// A dealer makes a schedule's random choices.
type dealer struct {
	*rand.Rand
	nodes  int
	rounds []round // what is left of each deck
	noise  []faults.Kind
}

// deal takes the next card, and shuffles the full deck when none is left.
func deal[T any](d *dealer, left *[]T, deck []T) T {
	if len(*left) == 0 {
		for _, i := range d.Perm(len(deck)) {
			*left = append(*left, deck[i])
		}
	}
	card := (*left)[0]
	*left = (*left)[1:]
	return card
}

func (d *dealer) millis(least, most int64) time.Duration {
	return time.Duration(least+d.Int64N(most-least+1)) * time.Millisecond
}

// span is the length of a fault: some outlast the TTL, and most do not.
func (d *dealer) span() time.Duration { return d.millis(200, longestFault) }

// pick returns from fewest to most of the numbers 1 to n, as far as there are that many, in random order.
func (d *dealer) pick(n, fewest, most int) []int {
	picked := d.Perm(n)[:min(n, fewest+d.IntN(most-fewest+1))]
	for i := range picked {
		picked[i]++
	}
	return picked
}
