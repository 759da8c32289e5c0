package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale"
	"github.com/quorumlock/quorumlock/failover/report"
	"github.com/quorumlock/quorumlock/failover/servers"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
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
  redlock            quorumlock on five nodes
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
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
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
	limitFlag(cmd, "guard", sale.Guards()...)
	limitFlag(cmd, "fault", sale.Faults()...)
	addCheck(cmd, func() error { return f.check(flags.Changed) })
	return cmd
}

// check refuses bad usage.
func (f *saleFlags) check(given func(flag string) bool) error {
	switch {
	case given("db") && f.DSN == "":
		return errors.New("--db is empty; leave it out to use SQLite")
	case given("port") && !f.serve:
		return errors.New("--port needs --serve")
	case given("buyers") && f.serve:
		return errors.New("--serve sends no buyers of its own; leave out --buyers")
	}
	return f.Validate()
}

// run sells under the guard that was named, or else under each one that can run here.
func (f *saleFlags) run(cmd *cobra.Command) (err error) {
	guards := sale.Guards()
	if f.serve || cmd.Flags().Changed("guard") {
		guards = []string{f.Guard}
	}
	if f.DSN == "" && slices.ContainsFunc(guards, sale.PrefersMySQL) {
		server, startErr := mariadb.Start(cmd.Context())
		if startErr == nil {
			defer func() { err = errors.Join(err, server.Close()) }()
			f.PrivateDSN = server.DSN()
		} else if !servers.IsUnavailable(startErr) {
			return startErr
		}
	}
	if f.serve {
		return f.runServe(cmd)
	}
	summary := sale.Summary{Fault: f.Fault}
	defer clearProgress(cmd)
	for i, guard := range guards {
		f.Guard = guard
		if len(guards) > 1 {
			showProgress(cmd, "[%d/%d] %s", i+1, len(guards), report.Title(guard))
		}
		result, err := sale.Run(cmd.Context(), f.Config)
		switch {
		case err == nil:
			summary.Results = append(summary.Results, result)
		case len(guards) > 1 && (servers.IsUnavailable(err) || errors.Is(err, sale.ErrNeedsMySQL)):
			summary.Skip(guard, err) // some guards need nothing, so there is always a result
		default:
			return fmt.Errorf("%s: %w", report.Title(guard), err)
		}
	}
	clearProgress(cmd)
	return f.print(cmd, summary)
}

func (f *saleFlags) runServe(cmd *cobra.Command) error {
	result, err := sale.Serve(cmd.Context(), f.Config, f.port, func(url string) {
		fmt.Fprintf(unlessJSON(cmd, f.json, cmd.ErrOrStderr()), "The shop is open, with a stock of %d under the guard %s. Try:\n\n"+
			"  ab -n 100 -c 100 '%s'\n\nPress Ctrl-C for the tally.\n\n", f.Stock, report.Title(f.Guard), url)
	})
	if err == nil {
		err = f.print(cmd, sale.Summary{Fault: f.Fault, Results: []sale.Result{result}})
	}
	if err != nil && !errors.Is(err, context.Canceled) && cmd.Context().Err() != nil {
		// Ctrl-C is the normal end here, and after it execute says only "interrupted".
		cmd.PrintErrf("redlock-demo: %v\n", err)
	}
	return err
}

// print shows the results, and returns an error if one was not as expected.
func (f *saleFlags) print(cmd *cobra.Command, s sale.Summary) error {
	err := printResult(cmd, f.json, s.Results, s.Table(paletteFor(cmd.OutOrStdout())))
	fmt.Fprint(unlessJSON(cmd, f.json, cmd.ErrOrStderr()), s.Notes())
	return cmp.Or(err, s.Surprises())
}
