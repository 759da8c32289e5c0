package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/redlock"
)

// doctorPoll is the pause between two checks of doctor --wait.
const doctorPoll = 250 * time.Millisecond

func newDoctorCommand(f *fleet) *cobra.Command {
	var asJSON bool
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the nodes are fit to hold locks",
		Long: `Check that the nodes are fit to hold locks, and give a remedy for each finding.
It takes no lock and starts no quarantine.

The exit status is 1 if a finding endangers safety, else 69 if too few nodes
can vote, else 0. With --wait, it checks until every node votes, and exits 69
if one still does not.`,
		Example: "  redlock doctor --nodes redis1,redis2,redis3\n  redlock doctor --wait 2m  # before restarting the next node",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if wait < 0 {
				return fmt.Errorf("--wait %s is negative", wait)
			}
			locker, err := f.open()
			if err != nil {
				return err
			}
			defer func() { _ = locker.Close() }()
			health, err := awaitEveryVote(cmd.Context(), locker, wait)
			if err != nil {
				return err
			}
			r := newHealthReport(health)
			return cmp.Or(printReport(cmd.OutOrStdout(), r, asJSON), r.verdict(cmd.Flags().Changed("wait")))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().DurationVar(&wait, "wait", 0, "longest wait for every node to vote")
	return cmd
}

// awaitEveryVote returns the first check in which every node votes, or the last within limit.
func awaitEveryVote(ctx context.Context, locker *redlock.Locker, limit time.Duration) (redlock.Health, error) {
	deadline := time.Now().Add(limit)
	for {
		health, err := locker.Check(ctx)
		left := time.Until(deadline)
		if err != nil || health.Voting == len(health.Nodes) || left <= 0 {
			return health, err
		}
		time.Sleep(min(doctorPoll, left))
	}
}

type healthReport struct {
	Safe      bool         `json:"safe"`
	Voting    int          `json:"voting"`
	Tolerates int          `json:"tolerates"`
	Nodes     []nodeHealth `json:"nodes"`
	Findings  []finding    `json:"findings"`
}

type nodeHealth struct {
	Node           string       `json:"node"`
	Reachable      bool         `json:"reachable"`
	Voting         bool         `json:"voting"`
	RoundTrip      milliseconds `json:"round_trip_ms"`
	Version        string       `json:"version"`
	Role           string       `json:"role"`
	Cluster        bool         `json:"cluster"`
	EvictionPolicy string       `json:"eviction_policy"`
	ClockOffset    milliseconds `json:"clock_offset_ms"`
	Quarantine     milliseconds `json:"quarantine_ms"`
}

type finding struct {
	Node    string `json:"node"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	Unsafe  bool   `json:"unsafe"`
}

func newHealthReport(h redlock.Health) healthReport {
	r := healthReport{Safe: true, Voting: h.Voting, Tolerates: h.Tolerates, Findings: []finding{}}
	for _, n := range h.Nodes {
		r.Nodes = append(r.Nodes, nodeHealth{
			Node: n.Node, Reachable: n.Reachable, Voting: n.Voting, RoundTrip: toMilliseconds(n.RoundTrip),
			Version: n.Version, Role: n.Role, Cluster: n.Cluster, EvictionPolicy: n.EvictionPolicy,
			ClockOffset: toMilliseconds(n.ClockOffset), Quarantine: toMilliseconds(n.Quarantine),
		})
	}
	for _, f := range h.Findings {
		r.Findings = append(r.Findings, finding{f.Node, optionsToFlags.Replace(f.Problem), optionsToFlags.Replace(f.Remedy), f.Unsafe})
		r.Safe = r.Safe && !f.Unsafe
	}
	return r
}

func (r healthReport) verdict(needsAll bool) error {
	switch {
	case !r.Safe:
		return exit{code: exitUnsafe}
	case r.Tolerates < 0, needsAll && r.Voting < len(r.Nodes):
		return exit{code: exitNoQuorum}
	default:
		return nil
	}
}

func (r healthReport) text() string {
	rows := [][]string{{"NODE", "VOTES", "ROUND TRIP", "VERSION", "ROLE", "EVICTION", "CLOCK OFFSET"}}
	for _, n := range r.Nodes {
		rows = append(rows, n.row())
	}
	var b strings.Builder
	b.WriteString(table(rows))
	for _, f := range r.Findings {
		severity := "warning"
		if f.Unsafe {
			severity = "UNSAFE"
		}
		fmt.Fprintf(&b, "\n%s: %s: %s\n  remedy: %s\n", severity, cmp.Or(f.Node, "fleet"), printable(f.Problem), printable(f.Remedy))
	}
	fmt.Fprintf(&b, "\n%d of %d nodes vote. ", r.Voting, len(r.Nodes))
	if r.Tolerates < 0 {
		fmt.Fprintf(&b, "That is %d short of a quorum.\n", -r.Tolerates)
	} else {
		fmt.Fprintf(&b, "The fleet can lose %d more.\n", r.Tolerates)
	}
	return b.String()
}

func (n nodeHealth) row() []string {
	if n.RoundTrip == 0 { // it is down, or turned the check away
		return []string{n.Node, "no", "", "", "", "", ""}
	}
	votes := "no"
	if n.Voting {
		votes = "yes"
	} else if n.Quarantine > 0 {
		votes = "in " + n.Quarantine.String()
	}
	return []string{n.Node, votes, n.RoundTrip.String(), n.Version, n.Role, n.EvictionPolicy, n.ClockOffset.String()}
}
