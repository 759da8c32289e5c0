package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale"
	"github.com/quorumlock/quorumlock/failover/report"
)

type skippedGuard struct{ name, reason string }

// print shows the results, and returns an error if one was not as expected.
func (f *saleFlags) print(cmd *cobra.Command, results []sale.Result, skipped []skippedGuard) error {
	out, notes := cmd.OutOrStdout(), cmd.OutOrStdout()
	var err error
	if f.json {
		err, notes = printJSON(out, results), cmd.ErrOrStderr()
	} else {
		_, err = io.WriteString(out, saleHeading(results[0])+saleTable(results, paletteFor(out)))
	}
	if err != nil {
		return err
	}
	if text := f.notes(results, skipped); text != "" {
		_, _ = io.WriteString(notes, "\n"+text)
	}
	var surprises []string
	for _, r := range results {
		if r.Outcome != r.Expected {
			surprises = append(surprises, fmt.Sprintf("\n  %s: %s, expected %s", r.Guard, r.Outcome, r.Expected))
		}
	}
	if len(surprises) > 0 {
		return fmt.Errorf("not as expected:%s", strings.Join(surprises, ""))
	}
	return nil
}

func saleHeading(r sale.Result) string {
	text := fmt.Sprintf("Buyers: %d. Stock: %d. Workers: %d. Database: %s.\n"+
		"Each order thinks for %s between its read and its write.\n",
		r.Buyers, r.InitialStock, sale.Workers, r.Database, sale.ThinkTime)
	switch r.Fault {
	case sale.MasterFailover:
		text += "Just before the last item's write, a Redis master dies and a replica that\n" +
			"got none of the sale's writes takes over.\n\n"
	case sale.ProcessPause:
		text += "Just before the last item's write, its worker freezes past the lock's TTL.\n\n"
	default:
		text += "The order for the last item lingers there, to give a rival its chance.\n\n"
	}
	return text
}

func saleTable(results []sale.Result, palette report.Palette) string {
	const row = "%-17s %6v %5v %8v %6v %8v %8v  %s"
	var b strings.Builder
	for _, heading := range []string{
		fmt.Sprintf(row, "", "", "final", "", "turned", "", "worst", ""),
		fmt.Sprintf(row, "guard", "orders", "stock", "oversold", "away", "orders/s", "wait", "outcome"),
	} {
		fmt.Fprintln(&b, palette.Bold(strings.TrimRight(heading, " ")))
	}
	for _, r := range results {
		paint := palette.Bad
		switch r.Outcome {
		case sale.Exact:
			paint = palette.Good
		case sale.Undersold, sale.NoBuyers:
			paint = palette.Warn
		}
		fmt.Fprintf(&b, row+"\n", r.Guard, r.Orders, r.Stock, r.Oversold, r.TurnedAway,
			fmt.Sprintf("%.0f", r.OrdersPerSecond), fmt.Sprintf("%.0fms", r.WorstWaitMS), paint(string(r.Outcome)))
	}
	return b.String()
}

func (f *saleFlags) notes(results []sale.Result, skipped []skippedGuard) string {
	var b strings.Builder
	var onMariaDB []string
	for _, r := range results {
		if r.Database != results[0].Database {
			onMariaDB = append(onMariaDB, r.Guard)
		}
		if r.Fault != f.Fault {
			b.WriteString(report.Wrap("", r.Guard+": no order reached the last item, so the fault did not strike."))
		}
		if r.Errors > 0 {
			b.WriteString(report.Wrap("", fmt.Sprintf("%s: %d orders failed, the first with: %s", r.Guard, r.Errors, r.FirstError)))
		}
	}
	if len(onMariaDB) > 0 {
		b.WriteString(report.Wrap("", "On a MariaDB that was started for them: "+strings.Join(onMariaDB, ", ")+"."))
	}
	for _, s := range skipped {
		b.WriteString(report.Wrap("", fmt.Sprintf("Skipped %s: %s.", s.name, s.reason)))
	}
	return b.String()
}
