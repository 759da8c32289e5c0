package report

import (
	"io"
	"slices"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/lock"
)

// WriteHTML writes the page of "redlock-demo matrix --html": a grid of verdicts, and a
// timeline for each result. It needs no other file and runs no script.
//
// Rows and columns come in the order of results. A lock that is among contenders is
// introduced by its Summary.
func WriteHTML(w io.Writer, results []failover.Result, contenders ...lock.Contender) error {
	var runs []Run
	var locks []string
	for _, r := range results {
		var c lock.Contender
		if i := slices.IndexFunc(contenders, func(c lock.Contender) bool { return c.Name == r.Lock }); i >= 0 {
			c = contenders[i]
		}
		runs = append(runs, NewRun(r, c))
		if !slices.Contains(locks, r.Lock) {
			locks = append(locks, r.Lock)
		}
	}
	return WriteRuns(w, runs, locks)
}
