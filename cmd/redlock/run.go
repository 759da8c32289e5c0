package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock/internal/supervise"
	"github.com/quorumlock/quorumlock/redlock"
)

const runHelp = `Take the lock NAME, run CMD while renewing it, and release it.

CMD runs without a shell, in a process group of its own, with REDLOCK_NAME and
REDLOCK_TOKEN (the fencing token) in its environment. Signals go on to that
group. If renewal fails, the group and, on Linux, every other descendant get
TERM and then KILL before the lease ends. They get the KILL even if redlock
itself is killed or frozen. What CMD leaves running, daemons aside, has two
seconds to finish, and is ended before the release.

With --every, a run exits 0 at once if the job is running, or if a successful
run was called less than half a PERIOD ago. With --once, it waits for a run that
is under way, and exits 0 if one has succeeded within KEEP. A success is an exit
status of 0 that no signal came before.

With --permits N, up to N commands hold NAME at a time, each with its own number
in REDLOCK_PERMIT. One that adds --all runs alone.

Exit status: that of CMD (128+n after signal n, 126 if it cannot run, 127 if it
is not found), or 64 bad usage, 69 no quorum, 75 held, 76 lease lost.`

const runExample = `  redlock run migrate -- ./migrate up
  redlock run --wait 0 backup -- rsync -a /srv/ backup:/srv/

  # The same crontab on every host. One of them runs each tick.
  0 3 * * *    redlock run --every 24h report -- report
  */5 * * * *  redlock run --every 5m sync -- sync-orders`

// errUnfinished keeps Once and Every from recording a run. conclude says why.
var errUnfinished = errors.New("the command did not finish")

// A runner is one use of the run command.
type runner struct {
	lock   lockFlags
	keep   time.Duration // of --once
	period time.Duration // of --every

	name    string
	command *exec.Cmd
	result  *supervise.Result // nil until the command has run
	ranFor  time.Duration
}

func newRunCommand(f *fleet) *cobra.Command {
	var r runner
	cmd := &cobra.Command{
		Use:     "run [flags] NAME -- CMD [ARGS...]",
		Short:   "Run a command while holding a lock",
		Long:    runHelp,
		Example: runExample,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("expected one NAME, then --, then the command")
			}
			return nil
		},
		PreRunE: r.lock.check,
		RunE: func(cmd *cobra.Command, args []string) error {
			r.name = args[0]
			return r.run(cmd.Context(), f, args[1:])
		},
	}
	r.lock.addFlags(cmd)
	cmd.Flags().DurationVar(&r.keep, "once", 0, "run NAME once, and remember a success for `KEEP`")
	cmd.Flags().DurationVar(&r.period, "every", 0, "run NAME once a `PERIOD`, on whichever host comes first")
	return cmd
}

func (r *runner) run(ctx context.Context, f *fleet, argv []string) error {
	c, err := newClaim(f, &r.lock, r.name)
	if err != nil {
		return err
	}
	defer func() { _ = c.locker.Close() }() // what it cannot delete expires
	if r.command, err = supervise.Command(argv); err != nil {
		return err
	}
	opts, err := c.options(ctx)
	if err != nil {
		return err
	}

	signals := supervise.Signals()
	ctx, endWait := c.wait.attend(ctx, signals, nil)
	work := func(_ context.Context, lease *redlock.Lease) error {
		if err := endWait(); err != nil {
			return err
		}
		return r.supervise(c, lease, signals)
	}
	switch r.lock.recordingFlag() {
	case "once":
		_, err = c.locker.Once(ctx, r.name, r.keep, work, opts...)
	case "every":
		_, err = c.locker.Every(ctx, r.name, r.period, work, opts...)
	default:
		err = c.locker.Do(ctx, r.name, work, opts...)
	}
	if r.result == nil {
		return cmp.Or(endWait(), c.explainRefusal(err))
	}
	return exit{r.conclude(err), r.result.Interrupt}
}

// supervise runs the command. Anything but a whole, successful run is an error, so that it is not recorded.
func (r *runner) supervise(c *claim, lease *redlock.Lease, signals <-chan os.Signal) error {
	r.command.Env = append(r.command.Env,
		"REDLOCK_NAME="+r.name,
		"REDLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10),
		"REDLOCK_PERMIT="+strconv.Itoa(lease.Permit()),
		c.asEnclosingRun().variable(),
	)
	start := time.Now()
	result, err := supervise.Run(supervise.Job{Command: r.command, Lease: lease, Votes: c.votes, Signals: signals})
	if err != nil {
		return err
	}
	r.result, r.ranFor = &result, time.Since(start)
	if result.Cut || result.Code != 0 || result.Interrupt.Signal != nil {
		return errUnfinished
	}
	return nil
}

// conclude says what went wrong around a command that ran, given the error from the lock, and picks the exit code.
func (r *runner) conclude(err error) int {
	switch {
	case r.result.Survivors:
		warn("some processes that the command left behind could not be killed")
	case r.result.Leftovers && !r.result.Cut:
		warn("ended the processes that the command left running")
	}
	switch {
	case errors.Is(err, redlock.ErrLost): // it outranks the command's own failure
		warn("%s", strings.TrimPrefix(explain(err), errUnfinished.Error()+"\n"))
		return exitLost
	case r.result.Cut:
		warn("the command was stopped, because %s", r.lock.whyUnrenewed(r.name, r.ranFor))
		return exitLost
	case errors.Is(err, redlock.ErrNotRecorded):
		// The work was done under the lock, so trouble afterwards must not make a caller repeat it.
		warn("%s", explain(err))
	case r.lock.recordingFlag() != "" && r.result.Code == 0 && r.result.Interrupt.Signal != nil:
		warn("%q is not recorded as done, because the command got a signal (%v) before it exited 0", r.name, r.result.Interrupt.Signal)
	}
	return r.result.Code
}
