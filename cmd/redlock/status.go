package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

func newStatusCommand(f *fleet) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [flags] NAME",
		Short: "Show who holds a lock, node by node",
		Long: `Show who holds the lock NAME, node by node, how many processes wait for it, and
whether its job is done. Nothing is written. list shows who has its permits.

The lock is free, held, partial (keys without a quorum behind them) or unknown
(too few nodes can tell). The exit status is 69 for unknown, otherwise 0.`,
		Example: "  redlock status backup\n  redlock status --json backup | jq -r .owner",
		Args:    oneName,
		RunE: f.using(func(cmd *cobra.Command, locker *redlock.Locker, args []string) error {
			status, err := locker.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			err = printReport(cmd.OutOrStdout(), newStatusReport(status), asJSON)
			if err == nil && status.State == redlock.StateUnknown {
				return exit{code: exitNoQuorum}
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

type statusReport struct {
	Name string `json:"name"`
	holding
	Permits     int          `json:"permits"` // 0 unless one is held
	PermitsHeld int          `json:"permits_held"`
	Waiters     int          `json:"waiters"`
	DoneLeft    milliseconds `json:"done_left_ms"` // 0: not done
	Nodes       []nodeStatus `json:"nodes"`
}

type nodeStatus struct {
	Node string `json:"node"`
	holding
	Error string `json:"error,omitempty"`
}

type holding struct {
	State    redlock.State `json:"state"`
	Owner    string        `json:"owner"`
	TimeLeft milliseconds  `json:"time_left_ms"` // -1: no expiry
}

func newHolding(state redlock.State, owner string, left time.Duration) holding {
	return holding{state, owner, remaining(left)}
}

func remaining(d time.Duration) milliseconds {
	if d < 0 {
		return -1
	}
	return toMilliseconds(d)
}

func (h holding) timeLeft() string {
	switch {
	case h.State != redlock.StateHeld:
		return ""
	case h.TimeLeft < 0:
		return "no expiry"
	default:
		return h.TimeLeft.String() + " left"
	}
}

func newStatusReport(s redlock.Status) statusReport {
	r := statusReport{
		Name:        hidePasswords(s.Name),
		holding:     newHolding(s.State, s.Owner, s.TimeLeft),
		Permits:     s.Permits,
		PermitsHeld: s.PermitsHeld,
		Waiters:     s.Waiters,
		DoneLeft:    remaining(s.DoneLeft),
	}
	for _, n := range s.Nodes {
		node := nodeStatus{Node: n.Node, holding: newHolding(n.State, n.Owner, n.TimeLeft)}
		if n.Err != nil {
			node.Error = explain(n.Err)
		}
		r.Nodes = append(r.Nodes, node)
	}
	return r
}

func (r statusReport) permits() string {
	if r.Permits == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", r.PermitsHeld, r.Permits)
}

func (r statusReport) doneFor() string {
	switch {
	case r.DoneLeft == 0:
		return ""
	case r.DoneLeft < 0:
		return "ever"
	default:
		return r.DoneLeft.String()
	}
}

func (r statusReport) text() string {
	summary := fmt.Sprintf("%s: %s", r.Name, r.State)
	if r.State == redlock.StateHeld {
		if r.Owner != "" {
			summary += " by " + r.Owner
		}
		summary += ", " + r.timeLeft()
	}
	if r.Permits > 0 {
		summary += ", " + r.permits() + " permits taken"
	}
	if r.Waiters > 0 {
		summary += fmt.Sprintf(", %d waiting", r.Waiters)
	}
	if r.DoneLeft != 0 {
		summary += "; the job is done, and its record lasts " + r.doneFor()
	}
	rows := [][]string{{"NODE", "STATE", "OWNER", "DETAIL"}}
	for _, n := range r.Nodes {
		rows = append(rows, []string{n.Node, string(n.State), n.Owner, n.timeLeft() + n.Error})
	}
	return printable(summary) + "\n\n" + table(rows)
}
