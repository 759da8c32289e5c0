package container

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// reaperVariable marks a reaper process, and names the run that it looks after.
const reaperVariable = "QUORUMLOCK_CONTAINER_REAPER"

// The reaper is a second copy of this program. It takes over here, before main, because
// a program that starts containers need not call anything first.
func init() {
	if run := os.Getenv(reaperVariable); run != "" {
		reap(run)
		os.Exit(0)
	}
}

func startReaper(run string) (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), reaperVariable+"="+run)
	// cmd keeps the pipe open until Wait, or until this process ends in any way.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := proc.StartSurvivor(cmd); err != nil {
		return nil, fmt.Errorf("start the containers' reaper: %w", err)
	}
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }, nil
}

// reap waits for the end of its parent, and sweeps. Nobody is left to tell of an error.
func reap(run string) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	ctx, cancel := context.WithTimeout(context.Background(), servers.ReadyTimeout)
	defer cancel()
	docker, err := connect(ctx)
	if err != nil {
		return
	}
	b := &Backend{docker: docker, run: run}
	// The engine finishes what it was creating when the parent died, so one sweep may be early.
	for _, pause := range []time.Duration{0, time.Second, 5 * time.Second} {
		time.Sleep(pause)
		_ = b.sweep(ctx)
	}
}
