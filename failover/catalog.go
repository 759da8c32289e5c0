package failover

import (
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/failover/internal/scenario"
	"github.com/quorumlock/quorumlock/failover/internal/stage"
	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/locks"
)

// Contenders returns the built-in locks, each with what is expected of it: naive, single,
// single-wait, redsync and redlock.
func Contenders() []lock.Contender {
	all := []lock.Contender{locks.Naive(), locks.Single(), locks.SingleWait(), locks.Redsync(), locks.Redlock()}
	for i := range all {
		all[i].Expect = map[string]lock.Outcome{}
		for _, sc := range scenario.All() {
			all[i].Expect[sc.Name] = sc.Expect[i]
		}
	}
	return all
}

// Scenario describes one fault. What is expected of a lock there is in its Contender.Expect.
type Scenario struct {
	Name    string
	Summary string // the fault, in one line of at most 56 characters
}

// Scenarios lists every scenario.
func Scenarios() (list []Scenario) {
	for _, sc := range scenario.All() {
		list = append(list, Scenario{sc.Name, sc.Summary})
	}
	return list
}

// HolderMain must come first in main, or in TestMain, with every lock of your own.
// Two scenarios signal a holder, so they run it in a second copy of the program. In
// that copy HolderMain plays the holder and exits; anywhere else it returns at once.
func HolderMain(extra ...lock.Contender) {
	if err := stage.ServeHolder(slices.Concat(extra, Contenders())); err != nil {
		log.Fatal(err)
	}
}

func findScenario(name string) (scenario.Scenario, error) {
	for _, sc := range slices.Concat(scenario.All(), scenario.Exercises()) {
		if sc.Name == name {
			return sc, nil
		}
	}
	var names []string
	for _, sc := range scenario.All() {
		names = append(names, sc.Name)
	}
	return scenario.Scenario{}, fmt.Errorf("unknown scenario %q; the valid ones are %s", name, strings.Join(names, ", "))
}
