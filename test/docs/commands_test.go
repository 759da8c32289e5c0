package docs_test

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/locks/peers"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

// A claim is the comment after a quoted command. These are all that there are:
//
//	run, matrix   VERDICT | VERDICT, DATA | all as expected
//	sale          oversold | sold exactly N | all as expected
//	chaos         no violations | violations
//	bench         no violations
//
// Nothing is played here. A claim is compared with what the harness expects, or with a table
// of the manual, and the harness's own tests hold both of those to real runs.

// checkedPages are those whose commands carry claims. On the reference pages, comments are free text.
var checkedPages = []string{englishReadme, chineseReadme, englishGuide, chineseGuide, "docs/guarantees.md"}

func TestQuotedCommandsAreValidAndTheirClaimsExpected(t *testing.T) {
	binary, err := testfleet.Build(root+"/cmd/"+program, program)
	require.NoError(t, err)
	parsed := map[string]bool{}
	for _, path := range checkedPages {
		for _, q := range readPage(t, path).demoQuotes() {
			assert.NoError(t, verify(t, q), "%s: %s  # %s", q, q.command, q.claim)
			if !parsed[q.command] {
				// With --help the program reads its flags, and does nothing else.
				out, err := exec.CommandContext(t.Context(), binary, append(words(q.command)[1:], "--help")...).CombinedOutput()
				assert.NoError(t, err, "%s: %s", q, out)
			}
			parsed[q.command] = true
		}
	}
	require.NotEmpty(t, parsed)
}

func TestAFalseClaimIsCaught(t *testing.T) {
	for line, want := range map[string]string{
		"run master-failover --lock single  # exclusive":                "two-holders, corrupted",
		"run master-failover --lock single  # two-holders, intact":      "two-holders, corrupted",
		"run master-failover --lock redlock,single  # exclusive":        "two-holders, corrupted",
		"run eviction --lock etcd  # exclusive":                         "nothing is expected",
		"run slow-work --exec 'php drivers/php/plain.php'  # exclusive": "two-holders, corrupted",
		"run no-such-scenario":                                          "no scenario",
		"sale --guard none  # sold exactly 10":                          "oversold",
		"sale --guard redlock --fault process-pause  # sold exactly 10": "oversold",
		"sale --guard single  # sold exactly 9":                         "sold exactly 10",
		"chaos --lock redsync  # no violations":                         `"violations"`,
		"list  # scenarios and locks":                                   "no claim that can be checked",
	} {
		q := parsePage("false.md", "```sh\n"+program+" "+line+"\n```").demoQuotes()[0]
		assert.ErrorContains(t, verify(t, q), want, line)
	}
}

var shellWord = regexp.MustCompile(`'[^']*'|\S+`)

func words(command string) []string {
	all := shellWord.FindAllString(command, -1)
	for i, word := range all {
		all[i] = strings.Trim(word, "'")
	}
	return all
}

// after returns the word that follows another, such as a flag's value.
func after(args []string, word string) string {
	if i := slices.Index(args, word); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

func verify(t *testing.T, q quote) error {
	args := words(q.command)
	var truths []string
	switch subcommand := after(args, program); {
	case subcommand == "run":
		var err error
		if truths, err = expectedOfRun(t, args); err != nil {
			return err
		}
	case subcommand == "sale" && after(args, "--guard") != "":
		column := map[string]int{"": 2, "master-failover": 3, "process-pause": 4}[after(args, "--fault")]
		outcome := cell(t, "docs/sale.md", "", after(args, "--guard"), column)
		truths = []string{strings.Replace(outcome, "exact", "sold exactly "+cmp.Or(after(args, "--stock"), "10"), 1)}
	case subcommand == "chaos" && cmp.Or(after(args, "--lock"), after(args, "--exec"), "redlock") != "redlock":
		truths = []string{"violations"}
	case subcommand == "chaos" || subcommand == "bench":
		truths = []string{"no violations"}
	case subcommand == "matrix" || subcommand == "sale":
		truths = []string{"all as expected"}
	case q.claim != "":
		return errors.New("this command has no claim that can be checked")
	}
	for _, truth := range truths {
		if q.claim != "" && q.claim != "all as expected" && q.claim != truth && !strings.HasPrefix(truth, q.claim+", ") {
			return fmt.Errorf("what is expected is %q", truth)
		}
	}
	return nil
}

// driverColumns says where each shipped driver stands in the table of docs/harness.md.
var driverColumns = map[string]int{"plain.php": 1, "redis_py.py": 2, "symfony.php": 3, "malkusch.php": 4}

// expectedOfRun returns "VERDICT, DATA" for each lock that the command runs.
func expectedOfRun(t *testing.T, args []string) (truths []string, _ error) {
	all := failover.Scenarios()
	i := slices.IndexFunc(all, func(s failover.Scenario) bool { return s.Name == after(args, "run") })
	if i < 0 {
		return nil, fmt.Errorf("there is no scenario %q", after(args, "run"))
	}
	if driver := after(args, "--exec"); driver != "" {
		verdict := cell(t, "docs/harness.md", "| Scenario | `RedisLock.php` |", all[i].Name, driverColumns[path.Base(driver)])
		if verdict == string(history.Corrupted) {
			return []string{"two-holders, corrupted"}, nil
		}
		return []string{verdict + ", intact"}, nil
	}
	chosen := strings.FieldsFunc(after(args, "--lock"), func(r rune) bool { return r == ',' })
	for _, c := range append(failover.Contenders(), peers.Contenders()...) {
		if want, declared := c.Expect[all[i].Name]; declared && (len(chosen) == 0 || slices.Contains(chosen, c.Name)) {
			truths = append(truths, fmt.Sprintf("%s, %s", want.Verdict, want.Data))
		}
	}
	if len(truths) < len(chosen) {
		return nil, fmt.Errorf("nothing is expected of some of %q", chosen)
	}
	return truths, nil
}

// cell reads the first table below heading that has the row. Columns count from 0.
func cell(t *testing.T, page, heading, row string, column int) string {
	_, table, _ := strings.Cut(readFile(t, page), heading)
	_, line, found := strings.Cut(table, "\n| `"+row+"` ")
	require.True(t, found, "%s has no row for %s", page, row)
	return strings.Trim(strings.Split(line, "|")[column], " *")
}

func TestTheTableOfScenariosIsWhatIsExpected(t *testing.T) {
	for i, c := range failover.Contenders() {
		for scenario, want := range c.Expect {
			shown := string(want.Verdict)
			if want.Data == history.Corrupted {
				shown = string(want.Data)
			}
			assert.Equal(t, shown, cell(t, "docs/harness.md", "## Scenarios", scenario, 2+i), "%s, %s", scenario, c.Name)
		}
	}
}
