package sale

import (
	"slices"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
)

// fleetSize is the number of Redis nodes under the quorum lock.
const fleetSize = 5

// guard is one way to protect the stock.
type guard struct {
	name  string
	lock  lock.Contender // what an order takes first, if it has a Name
	order func(*order) error
	nodes int // Redis servers that it uses
	// A guard that is SQL's own gets a MariaDB if there is one. With rowLocks it must.
	mysql, rowLocks bool
	// turnsAway says that a buyer who finds the lock held leaves with nothing.
	turnsAway bool

	// failsUnder is a claim that a run is compared with. It never steers one.
	failsUnder []Fault
}

var always = []Fault{"", MasterFailover, ProcessPause}

var guards = []guard{
	{name: "none", order: (*order).unguarded, failsUnder: always},
	{name: "flock", order: (*order).flock, failsUnder: always},
	{name: "single", order: (*order).unguarded, lock: locks.Single(), nodes: 1, failsUnder: []Fault{MasterFailover, ProcessPause}},
	{name: "redlock", order: (*order).unguarded, lock: locks.Redlock(), nodes: fleetSize, failsUnder: []Fault{ProcessPause}},
	{name: "redlock-fenced", order: (*order).fenced, lock: locks.Redlock(), nodes: fleetSize},
	{name: "try-once", order: (*order).fenced, lock: locks.Redlock(), nodes: fleetSize, turnsAway: true},
	{name: "for-update", order: (*order).forUpdate, mysql: true, rowLocks: true},
	// The crowd waits in Redis, and the row lock stops whoever gets past it wrongly.
	{name: "single+for-update", order: (*order).forUpdate, lock: locks.Single(), nodes: 1, mysql: true, rowLocks: true},
	{name: "where-stock", order: (*order).whereStock, mysql: true},
	{name: "optimistic", order: (*order).optimistic},
	{name: "unique-index", order: (*order).uniqueIndex},
	{name: "lua", order: (*order).lua, nodes: 1, failsUnder: []Fault{MasterFailover}},
}

// Guards returns the names of the guards, in the order of the table.
func Guards() (names []string) {
	for _, g := range guards {
		names = append(names, g.name)
	}
	return names
}

// findGuard takes one of Guards.
func findGuard(name string) guard { return guards[slices.Index(Guards(), name)] }

// PrefersMySQL reports whether the guard would use Config.PrivateDSN.
func PrefersMySQL(name string) bool { return findGuard(name).mysql }

// expected is what a sale should show. Unless the last item was surely raced for, a guard that can
// oversell need not. Whether buyers come, or are turned away, is up to them, so there it goes by got.
func (g guard) expected(fault Fault, raced bool, got Outcome) Outcome {
	switch {
	case slices.Contains(g.failsUnder, fault) && (raced || got == Oversold):
		return Oversold
	case got == NoBuyers, got == Undersold && g.turnsAway:
		return got
	}
	return Exact
}
