package bench

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumlock/quorumlock/failover/faults"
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
		name: "php", locks: []string{lockPHPServe, lockPHPRecipe}, needs: needsPHP,
		description: fmt.Sprintf("One PHP process acquires and releases new names on three nodes for %s, then as long with one node under SIGSTOP: "+
			"through redlock serve with a new connection each time, and by the recipe with phpredis and persistent connections.", d),
		measure: func(t *turn) error {
			client, err := t.phpClient()
			if err != nil {
				return err
			}
			healthy, err := client.medianCycle(t.ctx, d)
			if err != nil {
				return err
			}
			thaw, err := faults.Inject(t.ctx, faults.Fault{Kind: faults.Freeze, Servers: t.fleet.Masters[:1]})
			if err != nil {
				return err
			}
			frozen, err := client.medianCycle(t.ctx, d)
			t.record(metric{"healthy_cycle_seconds", "healthy cycle", seconds}, healthy)
			t.record(metric{"frozen_cycle_seconds", "frozen cycle", seconds}, frozen)
			return errors.Join(err, thaw(t.ctx))
		},
	}
}

func needsPHP(ctx context.Context) error {
	if exec.CommandContext(ctx, "php", "--re", "redis").Run() != nil {
		return fmt.Errorf("%w: sudo apt-get install php-cli php-redis", lock.ErrNotInstalled)
	}
	_, err := findClone(ctx)
	return err
}

// findClone returns the folder of this project's source, which has the command and both PHP clients.
func findClone(ctx context.Context) (string, error) {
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
func (t *turn) startServe(clone string) (socket string, err error) {
	server, err := proc.NewDaemon("serve", 0)
	if err != nil {
		return "", err
	}
	_ = t.opened.Add(server.Close) // the turn is not over
	program := server.Path("redlock")
	if _, err := output(exec.CommandContext(t.ctx, "go", "-C", clone, "build", "-buildvcs=false", "-o", program, "./cmd/redlock")); err != nil {
		return "", err
	}
	redlock := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.ctx, program, args...)
		// The user's own REDLOCK_ variables stay out. A busy machine is not a dead node.
		cmd.Env = []string{"REDLOCK_NODES=" + strings.Join(t.addrs, ","), "REDLOCK_NODE_TIMEOUT=10s"}
		return cmd
	}
	if _, err := output(redlock("init")); err != nil {
		return "", err
	}
	socket = server.Path("socket")
	if err := server.Start(redlock("serve", "--socket", socket)); err != nil {
		return "", err
	}
	return socket, server.Await(t.ctx, func(context.Context) error {
		_, err := os.Stat(socket)
		return err
	})
}

// output runs cmd. If it fails, the error has what it printed.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, out)
	}
	return string(out), nil
}

// A phpClient is a file that takes locks, and the addresses that it talks to.
type phpClient struct {
	file  string
	addrs []string
}

func (t *turn) phpClient() (phpClient, error) {
	clone, err := findClone(t.ctx)
	if err != nil {
		return phpClient{}, err
	}
	if t.Name == lockPHPRecipe {
		return phpClient{filepath.Join(clone, "test/recipes/lock.php"), t.addrs}, nil
	}
	socket, err := t.startServe(clone)
	return phpClient{filepath.Join(clone, "clients/php/Redlock.php"), []string{socket}}, err
}

// medianCycle goes on for d, and for at least one cycle. It returns seconds.
func (c phpClient) medianCycle(ctx context.Context, d time.Duration) (float64, error) {
	cmd := exec.CommandContext(ctx, "php", slices.Concat([]string{"--", c.file, fmt.Sprint(d.Seconds())}, c.addrs)...)
	cmd.Stdin = strings.NewReader(phpCycles)
	out, err := output(cmd)
	if err != nil {
		return 0, err
	}
	times := new(histogram)
	for word := range strings.FieldsSeq(out) {
		nanoseconds, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("php printed %.200q", out)
		}
		times.add(time.Duration(nanoseconds))
	}
	return times.quantile(0.5), nil
}
