package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/sale"
	"github.com/quorumlock/quorumlock/failover/servers/mariadb"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

func TestSalePrintsOneTable(t *testing.T) {
	t.Parallel()
	needRedis(t)
	out := newDemo(t, "sale").output()
	assertFits(t, out)
	assert.NotContains(t, out, "redlock")
	for _, guard := range []string{"none", "flock"} {
		assert.Regexp(t, `\n`+guard+` +\d+ +-\d+ .* oversold\n`, out)
	}
	for _, guard := range []string{"single", "quorumlock", "quorumlock-fenced", "where-stock", "optimistic", "unique-index", "lua"} {
		assert.Regexp(t, `\n`+guard+` +10 +0 +0 +0 +\d+ +\d+ms +exact\n`, out)
	}
	assert.Regexp(t, `\ntry-once +\d+ +\d+ +0 +[1-9]\d* .* (undersold|exact)\n`, out)
	if _, err := exec.LookPath("mariadb-install-db"); err != nil {
		t.Skip("install mariadb-server to run the guards that lock rows")
	}
	assert.Regexp(t, `\nfor-update +10 +0 .* exact\nsingle\+for-update +10 +0 .* exact\n`, out)
	assert.Contains(t, out, "On a MariaDB that was started for them: for-update, single+for-update,")
}

func TestSaleSaysWhatARowLockNeeds(t *testing.T) {
	d := newDemo(t, "sale", "--guard", "for-update")
	d.Env = append(d.Env, "PATH=")
	assert.Equal(t, exitUsage, d.exitCode())
	assert.Contains(t, d.stderr.String(), "install mariadb-server, or give MySQL with --db")
}

func TestAShopWithoutBuyersProvesNothing(t *testing.T) {
	_, _, stop := serveSale(t, "--guard", "none")
	assert.Regexp(t, `\nnone +0 +10 .* no-buyers\n`, stop())
}

func TestSaleWithoutRedisRunsTheOtherGuards(t *testing.T) {
	t.Parallel()
	d := newDemo(t, "sale", "--json", "--buyers", "5", "--stock", "2")
	d.Env = append(d.Env, "PATH=", "HOME="+t.TempDir(), "DOCKER_HOST="+uselessEngine(t), "DOCKER_CERT_PATH=")
	var results []map[string]any
	require.NoError(t, json.Unmarshal([]byte(d.output()), &results))
	require.Len(t, results, 5)
	assert.Subset(t, results[2], map[string]any{"guard": "where-stock", "database": "sqlite", "orders": 2.0, "stock": 0.0, "oversold": 0.0})
	assert.Contains(t, d.stderr.String(), "Skipped quorumlock: redis-server is not available")
	assertFits(t, d.stderr.String())
}

func TestSaleRefusesBadUsage(t *testing.T) {
	for line, mention := range map[string]string{
		"--guard redlok":                "redlock-fenced",
		"--guard=":                      "redlock-fenced",
		"--fault fire":                  "process-pause",
		"--buyers 0":                    "not 0",
		"--buyers 10001":                "not 10001",
		"--stock -1":                    "not -1",
		"--stock 99999999999999999999":  "--stock",
		"--db=":                         "--db",
		"--db ann:hunter2/shop":         "user:password@tcp",
		"ann:hunter2@tcp(127.0.0.1)/db": "no arguments",
		"--port 8080":                   "--serve",
		"--serve --port 65536":          "65536",
		"--serve --buyers 5":            "--buyers",
	} {
		assert.NotContains(t, assertBadUsage(t, mention, strings.Fields("sale "+line)...), "hunter2")
	}
	_, help, _ := inProcess(t, newRootCommand(), "sale", "--help")
	assertFits(t, help)
	for _, guard := range sale.Guards() {
		assert.Contains(t, help, "\n  "+guard+" ")
	}
}

func TestSaleExitsOneOnASurprise(t *testing.T) {
	worst := sale.Result{
		Guard: "single+for-update", Orders: 10000, Stock: -9999, Oversold: 9999, TurnedAway: 10000,
		OrdersPerSecond: 99999, WorstWaitMS: 999999, Outcome: sale.Inconsistent, Expected: sale.Exact,
	}
	root := &cobra.Command{RunE: func(cmd *cobra.Command, _ []string) error {
		return new(saleFlags).print(cmd, sale.Summary{Results: []sale.Result{worst}})
	}}
	code, stdout, stderr := inProcess(t, root, "--")
	assert.Equal(t, exitUnexpected, code)
	assertFits(t, stdout)
	assert.Contains(t, stderr, "single+for-update: inconsistent, expected exact")
}

// serveSale returns the shop's URL, and a function that presses Ctrl-C and returns the tally.
func serveSale(t *testing.T, args ...string) (d *demo, url string, stop func() string) {
	d = newDemo(t, append([]string{"sale", "--serve"}, args...)...)
	d.Stdout = nil
	pipe, err := d.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, d.Start())
	screen := bufio.NewReader(pipe)
	for url == "" {
		line, err := screen.ReadString('\n')
		require.NoError(t, err)
		url = regexp.MustCompile(`http://127[^']+`).FindString(line)
	}
	return d, url, func() string {
		require.NoError(t, d.Process.Signal(syscall.SIGINT))
		tally, err := io.ReadAll(screen)
		require.NoError(t, err)
		assert.Equal(t, exitOK, d.exitCode(), &d.stderr)
		return string(tally)
	}
}

func TestSaleServesApacheBench(t *testing.T) {
	t.Parallel()
	needRedis(t)
	if _, err := exec.LookPath("ab"); err != nil {
		t.Skip("ab is not installed: sudo apt-get install apache2-utils")
	}
	_, url, stop := serveSale(t)
	for _, wrong := range []string{url + "2", strings.TrimSuffix(url, "?goods_id=1")} {
		reply, err := http.Get(wrong)
		require.NoError(t, err)
		reply.Body.Close()
		assert.Equal(t, http.StatusNotFound, reply.StatusCode, wrong)
	}
	out, err := exec.CommandContext(t.Context(), "ab", "-n", "100", "-c", "100", url).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `Complete requests: +100\nFailed requests: +0\nNon-2xx responses: +90\n`, string(out))

	tally := stop()
	assert.Contains(t, tally, "Buyers: 100.")
	assert.Regexp(t, `\nquorumlock +10 +0 +0 +0 .* exact\n`, tally)
}

func TestSaleKeepsThePasswordAndDropsItsTables(t *testing.T) {
	t.Parallel()
	mysql, err := mariadb.Start(t.Context())
	testfleet.Require(t, err)
	defer mysql.Close()
	password := regexp.MustCompile(`:(\w+)@`).FindStringSubmatch(mysql.DSN())[1]
	db, err := mysql.Open()
	require.NoError(t, err)
	defer db.Close()
	tables := func() (n int) {
		const query = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()"
		require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&n))
		return n
	}

	d, _, stop := serveSale(t, "--guard", "for-update", "--db", mysql.DSN())
	assert.Equal(t, 2, tables())
	if runtime.GOOS == "linux" {
		require.Len(t, d.servers(), sale.Workers)
	}
	for _, worker := range d.servers() {
		commandLine, err := os.ReadFile(worker + "/cmdline")
		require.NoError(t, err)
		assert.Equal(t, d.Path+"\x00"+sale.WorkerCommand+"\x00", string(commandLine))
	}
	assert.NotContains(t, stop()+d.stderr.String(), password)
	assert.Zero(t, tables())
}

func TestSaleInterruptedLeavesNothing(t *testing.T) {
	t.Parallel()
	needRedis(t)
	if runtime.GOOS != "linux" {
		t.Skip("it finds the workers in /proc, which only Linux has")
	}
	d := newDemo(t, "sale", "--guard", "redlock", "--fault", "master-failover", "--buyers", "10000", "--stock", "9000")
	require.NoError(t, d.Start())
	const fleetAndReplica = 6
	require.Eventually(t, func() bool { return len(d.servers()) == fleetAndReplica+sale.Workers }, time.Minute, 100*time.Millisecond)
	require.NoError(t, d.Process.Signal(syscall.SIGINT))
	assert.Equal(t, exitUnexpected, d.exitCode())
	assert.Equal(t, "redlock-demo: interrupted\n", d.stderr.String())
}
