package bench

import (
	"os"
	"regexp"
	"runtime"
	"slices"
)

// A Report is the outcome of a run.
type Report struct {
	Machine    Machine          `json:"machine"`
	Full       bool             `json:"full"`
	Workloads  []WorkloadResult `json:"workloads"`
	Skipped    []Skip           `json:"skipped"`
	Violations int64            `json:"violations"`

	checks   int64
	hasPeers bool
}

// A Machine is where the figures were taken. Servers and clients share it.
type Machine struct {
	CPU      string `json:"cpu"`
	Cores    int    `json:"cores"`
	Platform string `json:"platform"`
	Go       string `json:"go"`
	Redis    string `json:"redis"`
}

func describeMachine() Machine {
	m := Machine{CPU: "unknown CPU", Cores: runtime.GOMAXPROCS(0), Platform: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version()}
	info, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it.
	if match := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); match != nil {
		m.CPU = string(match[1])
	}
	return m
}

// A Skip is a contender that could not run on this machine.
type Skip struct {
	Lock   string `json:"lock"`
	Reason string `json:"reason"`
}

// A WorkloadResult holds the figures of one workload.
type WorkloadResult struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Rounds      int          `json:"rounds"`
	Results     []LockResult `json:"results"`

	metrics []metric // in the order of display
}

// A LockResult holds one contender's figures over all rounds. One that had nothing to measure is absent.
type LockResult struct {
	Lock       string             `json:"lock"`
	Metrics    map[string]Summary `json:"metrics"`
	Checks     int64              `json:"exclusion_checks"`
	Violations int64              `json:"violations"`
	Errors     int64              `json:"errors"`
	FirstError string             `json:"first_error,omitempty"`
}

// A Summary is a metric's median and spread over the rounds.
type Summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func (r *Report) add(w workload, entrants []*entrant) {
	result := WorkloadResult{Name: w.name, Description: w.description, Rounds: w.rounds, Results: []LockResult{}}
	for _, e := range entrants {
		result.metrics, e.result.Metrics = e.metrics, map[string]Summary{}
		for _, m := range e.metrics {
			values := slices.Sorted(slices.Values(e.values[m.name]))
			if n := len(values); n > 0 {
				e.result.Metrics[m.name] = Summary{Median: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
			}
		}
		result.Results = append(result.Results, e.result)
		r.Violations += e.result.Violations
		r.checks += e.result.Checks
		r.hasPeers = r.hasPeers || e.Deploy != nil
	}
	r.Workloads = append(r.Workloads, result)
}
