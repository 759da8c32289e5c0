package bench

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/lock"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	lockPHPServe  = "php-serve"
	lockPHPRecipe = "php-recipe"
)

//go:embed php_cycles.php
var phpCycles string

func fromPHP(d time.Duration) workload {
	return workload{
		name: "php", locks: []string{lockPHPServe, lockPHPRecipe},
		description: fmt.Sprintf("One PHP process acquires and releases new names on three nodes for %s, then as long with one node under SIGSTOP: "+
			"through redlock serve with a new connection each time, and by the recipe with phpredis and persistent connections.", d),
		measure: func(t *turn) {
			clone, err := findClone(t.ctx)
			t.must(err)
			client, addrs := filepath.Join(clone, "test/recipes/lock.php"), t.addrs
			if t.Name == lockPHPServe {
				client, addrs = filepath.Join(clone, "clients/php/Redlock.php"), []string{t.startServe(clone)}
			}
			t.record(metric{"healthy_cycle_seconds", "healthy cycle", seconds}, t.medianCycle(client, addrs, d))
			defer t.freeze(1)()
			t.record(frozenCycle, t.medianCycle(client, addrs, d))
		},
	}
}

// findClone returns the folder of this project's source, which has the command and both PHP clients.
// Its error says what this machine lacks for the workload.
func findClone(ctx context.Context) (string, error) {
	if exec.CommandContext(ctx, "php", "--re", "redis").Run() != nil {
		return "", fmt.Errorf("%w: sudo apt-get install php-cli php-redis", lock.ErrNotInstalled)
	}
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	clone := filepath.Dir(strings.TrimSpace(string(out)))
	if err == nil {
		_, err = os.Stat(filepath.Join(clone, "clients/php/Redlock.php"))
	}
	if err != nil {
		return "", fmt.Errorf("%w: it needs Go, and must run inside a clone of quorumlock", lock.ErrNotInstalled)
	}
	return clone, nil
}

// startServe builds the redlock command, and has it serve the nodes until the turn ends.
func (t *turn) startServe(clone string) (socket string) {
	server, err := proc.NewDaemon("serve", 0)
	t.must(err)
	_ = t.opened.Add(server.Close) // the turn is not over
	program, socket := server.Path("redlock"), server.Path("socket")
	t.output(exec.CommandContext(t.ctx, "go", "-C", clone, "build", "-buildvcs=false", "-o", program, "./cmd/redlock"))
	redlock := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.ctx, program, args...)
		// The user's own REDLOCK_ variables stay out. A busy machine is not a dead node.
		cmd.Env = []string{"REDLOCK_NODES=" + strings.Join(t.addrs, ","), "REDLOCK_NODE_TIMEOUT=10s"}
		return cmd
	}
	t.output(redlock("init"))
	t.must(server.Start(redlock("serve", "--socket", socket)))
	t.must(server.Await(t.ctx, func(context.Context) error {
		_, err := os.Stat(socket)
		return err
	}))
	return socket
}

// output runs cmd. If it fails, the turn's error has what it printed.
func (t *turn) output(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.must(fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, out))
	}
	return string(out)
}

// medianCycle has the PHP file client take locks at addrs for d, and for at least one cycle. It returns seconds.
func (t *turn) medianCycle(client string, addrs []string, d time.Duration) float64 {
	cmd := exec.CommandContext(t.ctx, "php", slices.Concat([]string{"--", client, fmt.Sprint(d.Seconds())}, addrs)...)
	cmd.Stdin = strings.NewReader(phpCycles)
	times := new(histogram)
	for line := range strings.Lines(t.output(cmd)) {
		cycle, err := time.ParseDuration(strings.TrimSpace(line) + "ns")
		t.must(err)
		times.add(cycle)
	}
	return times.quantile(0.5)
}
