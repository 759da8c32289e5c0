// Command redlock-demo starts real servers, breaks them under a held lock and
// shows which locks survive.
//
// It exits 0 if everything went as expected, 1 if not, and 2 on bad usage.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/locks/peers"
)

func main() {
	// This holds for the whole process, so the harness leaves it to the program.
	logging.Disable()

	failover.HolderMain(peers.Contenders()...)

	// The handlers stay until exit: a second Ctrl-C must not cut the clean-up short.
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithCancelCause(signalled)

	// Without a handler, "redlock-demo | head" would die on the spot and leave its
	// servers behind. The signal itself says nothing, since every broken socket raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := newRootCommand()
	root.SetOut(stdout{cancel})
	code := execute(ctx, root)
	stop()
	os.Exit(code)
}

var errOutput = errors.New("cannot write the output")

// stdout ends the run once its output has nowhere to go.
type stdout struct{ cancel context.CancelCauseFunc }

func (s stdout) Write(p []byte) (int, error) {
	n, err := os.Stdout.Write(p)
	if err != nil {
		s.cancel(fmt.Errorf("%w: %w", errOutput, err))
	}
	return n, err
}

// Fd lets isTerminal see through the wrapper.
func (stdout) Fd() uintptr { return os.Stdout.Fd() }
