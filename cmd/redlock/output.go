package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

var errOutput = errors.New("cannot write the output")

// optionsToFlags turns the library's advice into advice for the command line.
var optionsToFlags = strings.NewReplacer(
	"WithRejoinDelay", "--rejoin-delay",
	"WithStrictQuarantine", "--strict-quarantine",
	"WithoutQuarantine (--no-quarantine)", "--no-quarantine",
	"WithoutQuarantine", "--no-quarantine",
	"WithNodeTimeout", "--node-timeout",
	"WithDriftFactor", "--drift-factor",
	"WithClusterSlots (--cluster-slots)", "--cluster-slots",
	"WithClusterSlots", "--cluster-slots",
	"WithPrefix", "--prefix",
	"WithTLSConfigFunc", "--ca-file",
	"WithTLSConfig", "--ca-file",
	"WithPassword", "--password-file",
	" (Locker.Init)", "",
	"Init needs", "init needs",
	"WithTTL", "--ttl",
	"WithMaxWait", "--wait",
	"WithMaxHold", "--max-hold",
	"WithPermits", "--permits",
	"WithAllPermits", "--all",
	"WithOwner", "--owner",
	"redlock: ", "",
)

var (
	urlCredentials = regexp.MustCompile(`://\S*@`)
	// A password may hold any separator, so this runs to the end of the quotation or the text.
	passwordSetting = regexp.MustCompile(`(?i)((?:^|[\s",;?&])password=)(?:[^"\\]|\\.)*`)
	// The widest reading of what may be a password, for messages that quote a wrong argument.
	anyCredentials = regexp.MustCompile(`[^\s"]*:(?:[^"\\]|\\.)*@|(?i:password)=[^\s"]*`)
	// encoding/json leaves these controls as they are, and some terminals obey them.
	highControls = regexp.MustCompile(`[\x7f-\x9f]`)
	// pflag quotes all of "-aSECRET" when it does not know -a.
	shorthandRest = regexp.MustCompile(`(unknown shorthand flag: '.') in .*`)
)

// explain returns the error's message in the terms of this command.
func explain(err error) string { return optionsToFlags.Replace(err.Error()) }

func hideMisplacedPasswords(message string) string {
	return anyCredentials.ReplaceAllString(shorthandRest.ReplaceAllString(hidePasswords(message), "$1"), "***")
}

// hidePasswords covers an address that strayed into NAME, as the last of an unquoted --nodes list does.
func hidePasswords(text string) string {
	return passwordSetting.ReplaceAllString(urlCredentials.ReplaceAllString(text, "://***@"), "$1***")
}

// printable makes one harmless line of text that anybody could have stored in Redis.
func printable(text string) string {
	quoted := strconv.Quote(hidePasswords(text))
	return quotesAsTheyWere.Replace(quoted[1 : len(quoted)-1])
}

var quotesAsTheyWere = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// warn prints a message on stderr, which is the only stream that run may use.
func warn(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(os.Stderr, "redlock:", strings.Join(lines, "\n"))
}

// A report is the answer of status or doctor.
type report interface{ text() string }

func printReport(w io.Writer, r report, asJSON bool) (err error) {
	text := r.text()
	if asJSON {
		if text, err = toJSON(r, "  "); err != nil {
			return err
		}
		text += "\n"
	}
	_, err = io.WriteString(w, text)
	return outputError(err)
}

// toJSON gives one line if indent is empty.
func toJSON(r report, indent string) (string, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetIndent("", indent)
	err := encoder.Encode(r)
	return highControls.ReplaceAllStringFunc(strings.TrimSpace(b.String()), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	}), outputError(err)
}

func outputError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errOutput, err)
}

// table aligns rows, with a dash for each empty cell.
func table(rows [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = printable(cell); cell == "" {
				row[i] = "-"
			}
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // a strings.Builder cannot fail
	}
	_ = w.Flush()
	return b.String()
}

// milliseconds is a duration as the JSON gives it.
type milliseconds float64

func toMilliseconds(d time.Duration) milliseconds { return milliseconds(d.Microseconds()) / 1000 }

func (ms milliseconds) String() string {
	d := time.Duration(ms * milliseconds(time.Millisecond))
	if d.Abs() < time.Second {
		return d.Round(100 * time.Microsecond).String()
	}
	return d.Round(100 * time.Millisecond).String()
}
