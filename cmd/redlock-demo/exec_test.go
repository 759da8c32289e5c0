package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
)

const plainDriver = "php ../../drivers/php/plain.php"

// needs skips the test unless the shell command succeeds.
func needs(t *testing.T, debianPackage, probe string) {
	t.Helper()
	needRedis(t)
	if exec.CommandContext(t.Context(), "sh", "-c", probe).Run() != nil {
		t.Skipf("install %s to run this driver", debianPackage)
	}
}

func needPHP(t *testing.T) { needs(t, "php-cli and php-redis", "php -r 'new Redis;'") }

func resultsOf(t *testing.T, d *demo) (results []failover.Result) {
	t.Helper()
	require.NoError(t, json.Unmarshal(d.stdout.Bytes(), &results), &d.stderr)
	return results
}

// tabled returns a cell of the table of libraries in docs/harness.md.
func tabled(t *testing.T, scenario string, column int) string {
	_, table, _ := strings.Cut(readFile(t, "../../docs/harness.md"), "| Scenario | `RedisLock.php` |")
	_, row, found := strings.Cut(table, "\n| `"+scenario+"` |")
	require.True(t, found, "the table has no row for %s", scenario)
	return strings.Trim(strings.Split(row, "|")[column], " *")
}

// With DRIVERS_FULL=1, each driver faces every scenario.
func TestShippedDriversShowWhatTheTableSays(t *testing.T) {
	t.Parallel()
	for column, c := range []struct {
		debianPackage, probe, command string
		scenarios                     []string
	}{
		{"php-redis", "php -r 'new Redis;'", plainDriver,
			[]string{"two-step-release", "master-failover"}},
		{"python3-redis", "/usr/bin/python3 -c 'import redis'", "/usr/bin/python3 ../../drivers/python/redis_py.py",
			[]string{"late-renewal", "process-pause"}},
		{"php-symfony-lock", `php -r 'new Redis; require "Symfony/Component/Lock/autoload.php";'`, "php ../../drivers/php/symfony.php",
			[]string{"split-vote", "master-failover"}},
		{"php-malkusch-lock", `php -r 'new Redis; require "Malkusch/Lock/autoload.php";'`, "php ../../drivers/php/malkusch.php",
			[]string{"holder-crash", "node-restart"}},
	} {
		if os.Getenv("DRIVERS_FULL") != "" {
			c.scenarios = scenarioNames()
		}
		for _, scenario := range c.scenarios {
			t.Run(c.debianPackage+"/"+scenario, func(t *testing.T) {
				t.Parallel()
				needs(t, c.debianPackage, c.probe)
				args := []string{"run", scenario, "--json", "--exec", c.command}
				if column >= 2 {
					args = append(args, "--quorum")
				}
				d := newDemo(t, args...)
				d.output()
				r := resultsOf(t, d)[0]
				got := string(r.Verdict)
				if r.Data == "corrupted" {
					got = "corrupted"
				}
				assert.Equal(t, "exec", r.Lock)
				assert.Equal(t, tabled(t, scenario, column), got, &d.stdout)
			})
		}
	}
}

// breaksAt is the plain driver until it is client B's turn to acquire, when it runs misdeed.
func breaksAt(misdeed string) string {
	return `read -r init; case $init in *'"owner":"B"'*) echo '{"id":1,"ok":true}'; read l; ` + misdeed +
		`;; *) { echo "$init"; cat; } | ` + plainDriver + `;; esac`
}

// B's silence would otherwise read as refusals, and those as a lock that is down.
func TestADriverThatBreaksInTheMiddleGetsNoVerdict(t *testing.T) {
	t.Parallel()
	for misdeed, want := range map[string]string{
		"echo segfault >&2; exit 9": "stderr: segfault",
		"yes":                       "stdout: y",
	} {
		t.Run(misdeed, func(t *testing.T) {
			t.Parallel()
			needPHP(t)
			d := newDemo(t, "run", "node-restart", "--exec", breaksAt(misdeed))
			assert.Equal(t, exitUnexpected, d.exitCode())
			assert.Contains(t, d.stderr.String(), want)
			assert.NotContains(t, d.stdout.String(), "Verdict")
		})
	}
}

func TestMatrixStopsAtADriverThatNeverWorks(t *testing.T) {
	t.Parallel()
	needRedis(t)
	page := filepath.Join(t.TempDir(), "matrix.html")
	d := newDemo(t, "matrix", "--json", "--html", page, "--exec", `echo '<img src=x>' >&2 # <script>`)
	require.Equal(t, exitUnexpected, d.exitCode())
	assert.Equal(t, 1, strings.Count(d.stderr.String(), "stderr: <img src=x>"), &d.stderr)

	count := map[history.Status]int{}
	for _, r := range resultsOf(t, d) {
		count[r.Status]++
		assert.Contains(t, []string{"", "skipped"}, string(r.Verdict))
		assert.NotEmpty(t, r.Reason)
	}
	assert.Positive(t, count[history.Aborted])
	assert.Positive(t, count[history.NotRun])
	assert.Equal(t, len(scenarioNames()), count[history.Aborted]+count[history.NotRun])
	assert.Contains(t, readFile(t, page), "stderr: &lt;img src=x&gt;")
	assert.NotRegexp(t, `<img|<script`, readFile(t, page))
}

func TestChaosOfADriver(t *testing.T) {
	t.Parallel()
	needPHP(t)
	d := newDemo(t, "chaos", "--exec", plainDriver, "--seed", "0", "--duration", "1s")
	assert.NotEqual(t, exitUsage, d.exitCode())
	assert.Regexp(t, `^exec, .*\n\n[1-9]\d* acquisitions`, d.stdout.String(), &d.stderr)
	assert.Contains(t, d.stdout.String(), "chaos --exec '"+plainDriver+"' --topology independent --seed 0")

	d = newDemo(t, "chaos", "--exec", `read l; echo '{"id":1,"ok":true}'; read l; exit 9`, "--duration", "1h")
	assert.Equal(t, exitUnexpected, d.exitCode())
	assert.Contains(t, d.stderr.String(), "exit status 9")
	assert.Empty(t, d.stdout.String())
}

func TestExecRefusesBadUsage(t *testing.T) {
	for line, want := range map[string]string{
		"run eviction --quorum":           "--quorum needs --exec",
		"matrix --exec=":                  "--exec is empty",
		"chaos --quorum":                  "--quorum needs --exec",
		"chaos --exec true --lock single": "not both",
		"run evict --exec true":           "unknown scenario",
	} {
		assertBadUsage(t, want, strings.Fields(line)...)
	}
}

// The start takes longer than the first scenario's whole lease, and than the second can spare of its own.
func TestADriverThatIsSlowToStartCostsNoScenario(t *testing.T) {
	t.Parallel()
	needPHP(t)
	d := newDemo(t, "matrix", "--json", "--scenario", "late-release,clock-jump", "--exec", "sleep 3.2; "+plainDriver)
	d.output()
	for _, r := range resultsOf(t, d) {
		assert.Equal(t, history.Finished, r.Status, r.Reason)
	}
}
