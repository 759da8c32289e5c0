package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/serve"
	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
)

const serveHelp = `Hold locks for programs in any language, which ask in Redis's protocol on a
Unix socket.

  LOCK name [TTL ms] [WAIT ms] [PERMITS n]  the token, or nil if it is held
  VALID name                                the ms that the work may go on, or 0
  UNLOCK name                               1, or 0 if it was not held or was lost
  ONCE name keep_ms [TTL ms] [WAIT ms]      as LOCK, or 0 if the job is done
  DONE name                                 records the job, and releases

A lease belongs to its connection. It is renewed while that is open, and is
released when it closes. So use no pool, and never reconnect.

After TERM or INT it takes no new lock, and exits 0 once those that are held
have been released. A second INT makes it exit at once, and leaves them to expire.`

func newServeCommand(f *fleet) *cobra.Command {
	var path, mode string
	cmd := &cobra.Command{
		Use:     "serve --socket PATH [--mode MODE]",
		Short:   "Hold locks for programs in any language",
		Long:    serveHelp,
		Example: "  redlock serve --socket /run/redlock/redlock.sock --mode 660",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if path == "" {
				return errors.New("serve needs --socket PATH")
			}
			permissions, err := strconv.ParseUint(mode, 8, 9)
			if err != nil {
				return fmt.Errorf("--mode %q is not an octal mode, such as 660", mode)
			}
			locker, err := f.open()
			if err != nil {
				return err
			}
			useOneThread()
			return serveUntilStopped(cmd.Context(), locker, path, fs.FileMode(permissions))
		},
	}
	cmd.Flags().StringVar(&path, "socket", "", "`path` of the Unix socket to make")
	cmd.Flags().StringVar(&mode, "mode", "600", "the socket's permissions, in `octal`")
	return cmd
}

// useOneThread yields to GOMAXPROCS. A request passes through several goroutines that each do
// very little, so waking other threads for them takes longer than the work.
func useOneThread() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// serveUntilStopped closes the locker only when no client is at work, since that releases every lease.
func serveUntilStopped(ctx context.Context, locker *redlock.Locker, path string, mode fs.FileMode) error {
	signals := supervise.Signals()
	listener, err := serve.Listen(path, mode)
	if err != nil {
		return fmt.Errorf("--socket: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		serve.Server{Locker: locker, Explain: explainToClient}.Serve(ctx, listener)
	}()
	for {
		select {
		case sig := <-signals:
			if sig == os.Interrupt && ctx.Err() != nil {
				return exitOn(sig)
			}
			stop()
		case <-drained:
			_ = locker.Close() // what it cannot delete expires
			return nil
		}
	}
}

// lockOptionsToWords turns the library's advice into the options of LOCK.
var lockOptionsToWords = strings.NewReplacer("WithTTL", "TTL", "WithMaxWait", "WAIT", "WithPermits", "PERMITS")

func explainToClient(err error) string {
	return printable(optionsToFlags.Replace(lockOptionsToWords.Replace(err.Error())))
}
