package docs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorumlock/quorumlock/failover/testfleet"
)

// checkedPages are those whose commands are run. The reference pages also quote
// commands that take minutes, or serve until Ctrl-C.
var checkedPages = []string{"README.md", englishGuide, chineseGuide, "docs/guarantees.md"}

const (
	// parallelism is above -parallel's default on a small machine, because the commands mostly wait.
	parallelism = 4
	timeLimit   = 8 * time.Minute
)

func TestQuotedCommands(t *testing.T) {
	binary := buildDemo(t)

	t.Run("a false claim is caught", func(t *testing.T) {
		for line, want := range map[string]string{
			"run master-failover --lock single  # exclusive":           "Verdict:two-holders",
			"run master-failover --lock single  # two-holders, intact": "Data:corrupted",
			"sale --guard none  # sold exactly 10":                     "Outcome:oversold",
			"run no-such-scenario":                                     "it exited 2",
			"list  # scenarios and locks":                              "no claim that can be checked",
			"list | head":                                              "needs a shell",
			"sale --serve":                                             "never ends",
		} {
			quotes := parsePage("false.md", "```sh\n"+program+" "+line+"\n```").demoQuotes()
			assert.ErrorContains(t, verify(t, binary, quotes), want, line)
		}
	})

	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, quotes := range distinctCommands(t) {
		group.Go(func() error {
			t.Run(quotes[0].command, func(t *testing.T) {
				err := verify(t, binary, quotes)
				if _, ok := errors.AsType[*notRunError](err); ok {
					t.Skip(err)
				}
				require.NoError(t, err)
			})
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func buildDemo(t *testing.T) string {
	t.Helper()
	testfleet.Backend(t) // skips without Redis
	binary := filepath.Join(t.TempDir(), program)
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, root+"/cmd/"+program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// distinctCommands groups the quotes by command, so that each is run once.
func distinctCommands(t *testing.T) [][]quote {
	t.Helper()
	var groups [][]quote
	for _, path := range checkedPages {
		quotes := readPage(t, path).demoQuotes()
		require.NotEmpty(t, quotes, "%s quotes no command", path)
		for _, q := range quotes {
			if i := slices.IndexFunc(groups, func(g []quote) bool { return g[0].command == q.command }); i >= 0 {
				groups[i] = append(groups[i], q)
			} else {
				groups = append(groups, []quote{q})
			}
		}
	}
	return groups
}

// verify runs the command that all of quotes share, and checks each one's claim.
func verify(t *testing.T, binary string, quotes []quote) error {
	t.Helper()
	claims := make([]claim, len(quotes))
	for i, q := range quotes {
		var err error
		if claims[i], err = parseClaim(q); err != nil {
			return fmt.Errorf("%s: %w", q, err)
		}
	}
	args, err := arguments(quotes[0].command)
	if err != nil {
		return fmt.Errorf("%s: %w", quotes[0], err)
	}
	if slices.ContainsFunc(quotes, func(q quote) bool { return q.claim != "" }) {
		args = append(args, "--json")
	}

	result, stderr := execute(t, binary, args)
	var skipped error
	for i, check := range claims {
		err := check(result)
		if _, ok := errors.AsType[*notRunError](err); ok {
			skipped = err
		} else if err != nil {
			return fmt.Errorf("%s claims %q, but %w\n%s", quotes[i], quotes[i].claim, err, stderr)
		}
	}
	return skipped
}

var shellWord = regexp.MustCompile(`'[^']*'|\S+`)

func arguments(command string) ([]string, error) {
	args := shellWord.FindAllString(command, -1)[1:]
	for i, word := range args {
		switch {
		case i > 0 && args[i-1] == "--exec":
			args[i] = strings.Trim(word, "'")
			if _, err := exec.LookPath(strings.Fields(args[i])[0]); err != nil {
				return nil, notRun([]string{err.Error()})
			}
		case word == "--serve":
			return nil, fmt.Errorf("%q never ends", command)
		case strings.ContainsAny(word, `|&;<>()$*\'"`):
			return nil, fmt.Errorf("%q needs a shell for %s", command, word)
		}
	}
	return args, nil
}

func execute(t *testing.T, binary string, args []string) (result outcome, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	// On an interrupt the program removes its servers and folders.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 30*time.Second
	var out, errOut bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &out, &errOut
	require.NoError(t, os.CopyFS(filepath.Join(cmd.Dir, "drivers"), os.DirFS(root+"/drivers")))

	err := cmd.Run()
	require.NoError(t, ctx.Err(), "%s", &errOut)
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	return outcome{cmd.ProcessState.ExitCode(), out.Bytes()}, errOut.String()
}
