package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

type saleFlags struct {
	sale.Config
	json, serve bool
	port        uint16
}

func newSaleCommand() *cobra.Command {
	var f saleFlags
	cmd := &cobra.Command{
		Use:   "sale",
		Short: "Run a flash sale, and see which guards oversell",
		Long: `Run a flash sale, and see which guards oversell.

Three worker processes serve /order/buy?goods_id=1. An order reads the stock,
checks it, decrements it and inserts an order row. The guards are:

  none               nothing
  flock              a lock file on each host
  single             SET NX PX on one Redis master
  redlock            the quorum lock on five nodes
  redlock-fenced     the same, and the row checks the fencing token
  try-once           the same, but a buyer who finds the lock held gets a 429
  for-update         SELECT ... FOR UPDATE
  single+for-update  both of them
  where-stock        UPDATE ... WHERE stock > 0
  optimistic         write only if the row's version is unchanged
  unique-index       each order claims one numbered item
  lua                stock kept in Redis and decremented by a script

Without --db, the guards with for-update and where-stock start a MariaDB of
their own if it is installed. The others use SQLite.`,
		Example: `  redlock-demo sale
  redlock-demo sale --fault master-failover
  redlock-demo sale --guard redlock-fenced --fault process-pause --json
  redlock-demo sale --db 'user:password@tcp(127.0.0.1:3306)/test'
  redlock-demo sale --guard none --serve --port 8080`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				// Not quoted, because a stray argument may be a DSN.
				return errors.New("sale takes no arguments; name a guard with --guard")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := f.check(cmd); err != nil {
				return err
			}
			var started proc.Cleanups
			defer func() { err = errors.Join(err, started.Close()) }()
			// It starts when a sale first needs it, and serves those that follow.
			f.MariaDB = sync.OnceValues(func() (*mariadb.Server, error) {
				server, err := mariadb.Start(cmd.Context())
				if err != nil {
					return nil, err
				}
				return server, started.Add(server.Close)
			})
			if f.serve {
				return f.runServe(cmd)
			}
			return f.runAll(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Guard, "guard", "redlock", "only the guard `NAME`; --serve has redlock")
	flags.Lookup("guard").DefValue = "all"
	flags.IntVar(&f.Buyers, "buyers", 100, fmt.Sprintf("buyers, 1 to %d", sale.MaxCount))
	flags.IntVar(&f.Stock, "stock", 10, fmt.Sprintf("items for sale, 1 to %d", sale.MaxCount))
	flags.StringVar((*string)(&f.Fault), "fault", "", "inject `NAME`: "+strings.Join(sale.Faults(), " or "))
	flags.StringVar(&f.DSN, "db", "", "use the MySQL or MariaDB at `DSN` in place of SQLite")
	flags.BoolVar(&f.json, "json", false, "print the results as JSON")
	flags.BoolVar(&f.serve, "serve", false, "keep the shop open for your own buyers until Ctrl-C")
	flags.Uint16Var(&f.port, "port", 0, "loopback `PORT` for --serve (default: a free one)")
	completeFlag(cmd, "guard", sale.Guards())
	completeFlag(cmd, "fault", sale.Faults())
	return cmd
}

// check refuses bad usage.
func (f *saleFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("db") && f.DSN == "":
		return usageErrorf("--db is empty; leave it out to use SQLite")
	case given("port") && !f.serve:
		return usageErrorf("--port needs --serve")
	case given("buyers") && f.serve:
		return usageErrorf("--serve sends no buyers of its own; leave out --buyers")
	}
	return asUsage(f.Validate())
}

// runAll runs the guard that was named, or else each one that can run here.
func (f *saleFlags) runAll(cmd *cobra.Command) error {
	guards, named := sale.Guards(), cmd.Flags().Changed("guard")
	if named {
		guards = []string{f.Guard}
	}
	status := newProgress(cmd.ErrOrStderr())
	defer status.Clear()
	var results []sale.Result
	var skipped []skippedGuard
	for i, guard := range guards {
		if !named {
			status.Update("[%d/%d] %s", i+1, len(guards), guard)
		}
		cfg := f.Config
		cfg.Guard = guard
		result, err := sale.Run(cmd.Context(), cfg)
		switch {
		case err == nil:
			results = append(results, result)
		case !named && (servers.IsUnavailable(err) || errors.Is(err, sale.ErrNeedsMySQL)):
			skipped = append(skipped, skippedGuard{guard, err.Error()})
		default:
			return saleError(guard, err)
		}
	}
	status.Clear()
	if len(results) == 0 {
		return fmt.Errorf("no guard can run here: %s", skipped[0].reason)
	}
	return f.print(cmd, results, skipped)
}

func (f *saleFlags) runServe(cmd *cobra.Command) error {
	opened := false
	result, err := sale.Serve(cmd.Context(), f.Config, f.port, func(url string) {
		opened = true
		out := cmd.OutOrStdout()
		if f.json {
			out = cmd.ErrOrStderr()
		}
		_, _ = fmt.Fprintf(out, "The shop is open, with a stock of %d under the guard %s. Try:\n\n"+
			"  ab -n 100 -c 100 '%s'\n\nPress Ctrl-C for the tally.\n\n", f.Stock, f.Guard, url)
	})
	if err == nil {
		err = f.print(cmd, []sale.Result{result}, nil)
	}
	if err == nil {
		return nil
	}
	if opened {
		// Ctrl-C is the normal end here, and after it execute says only "interrupted".
		cmd.PrintErrf("redlock-demo: %v\n", err)
	}
	return saleError(f.Guard, err)
}

func saleError(guard string, err error) error {
	if errors.Is(err, sale.ErrNeedsMySQL) {
		return usageErrorf("%s: %w", guard, err)
	}
	return fmt.Errorf("%s: %w", guard, err)
}
