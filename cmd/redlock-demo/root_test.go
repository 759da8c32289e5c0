package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover"
	"github.com/quorumlock/quorumlock/failover/history"
)

// inProcess runs a command line that starts no server.
func inProcess(t *testing.T, root *cobra.Command, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&errs)
	return execute(t.Context(), root), out.String(), errs.String()
}

// assertBadUsage returns the complaint, which must mention want.
func assertBadUsage(t *testing.T, want string, args ...string) string {
	t.Helper()
	code, stdout, stderr := inProcess(t, newRootCommand(), args...)
	assert.Equal(t, exitUsage, code, args)
	assert.Empty(t, stdout, args)
	assert.Contains(t, stderr, want, args)
	return stderr
}

func TestBadUsageExitsTwoAndNamesTheMistake(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, mentions := range map[string][]string{
		"lst":                                   {`unknown command "lst"`, "list", "matrix"},
		"--nope":                                {"--nope"},
		"--backend podman":                      {`"podman"`, "process", "docker"},
		"completion bsh":                        {`"bsh"`, "bash", "zsh"},
		"list extra":                            {`"extra"`},
		"run":                                   {"name a scenario", "master-failover"},
		"run master-failover single":            {"single", "--lock"},
		"run master-falover":                    {`"master-falover"`, "master-failover", "minority-down"},
		"run master-failover --lock redlok":     {`"redlok"`, "redlock", "single-wait"},
		"run master-failover --lock":            {"--lock"},
		"run master-failover --backend podman":  {`"podman"`, "docker"},
		"run master-failover --svg .":           {"--svg", "is a folder"},
		"run eviction --lock etcd":              {"does not apply to etcd"},
		"run eviction --expect safe":            {`"safe"`, "exclusive"},
		"matrix --lock redlock,nope":            {`"nope"`, "redsync"},
		"matrix --html no/such/folder/out.html": {"--html", `"no/such/folder"`},
	} {
		code, stdout, stderr := inProcess(t, newRootCommand(), strings.Fields(line)...)
		assert.Equal(t, exitUsage, code, line)
		assert.Empty(t, stdout, line)
		for _, mention := range mentions {
			assert.Contains(t, stderr, mention, line)
		}
	}
	assert.Equal(t, exitUsage, newDemo(t, "run", "nope").exitCode())
}

func TestOnlyASurpriseExitsOne(t *testing.T) {
	for verdict, want := range map[history.Verdict]int{
		history.TwoHolders: exitOK, history.Skipped: exitOK, history.Exclusive: exitUnexpected,
	} {
		run := failover.Result{Expected: history.TwoHolders, Findings: history.Findings{Verdict: verdict}}
		root := &cobra.Command{RunE: func(cmd *cobra.Command, _ []string) error {
			return new(trialFlags).publish(cmd, []failover.Result{run}, "")
		}}
		code, _, _ := inProcess(t, root, "--")
		assert.Equal(t, want, code, verdict)
	}
}

func TestListNamesEverything(t *testing.T) {
	code, stdout, _ := inProcess(t, newRootCommand(), "list")
	require.Equal(t, exitOK, code)
	assertFits(t, stdout)
	for _, name := range append(scenarioNames(), lockNames()...) {
		assert.Contains(t, stdout, "\n  "+name+" ")
	}
}

func TestHelpHasExamplesAndFits(t *testing.T) {
	for _, args := range [][]string{{}, {"list"}, {"run"}, {"matrix"}} {
		code, stdout, _ := inProcess(t, newRootCommand(), append(args, "--help")...)
		assert.Equal(t, exitOK, code)
		assert.Contains(t, stdout, "Examples:\n  redlock-demo")
		assertFits(t, stdout)
	}
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^redlock-demo version \S+\n$`, newDemo(t, "--version").output())
}

func TestCompletionOffersNames(t *testing.T) {
	_, script, _ := inProcess(t, newRootCommand(), "completion", "bash")
	assert.Contains(t, script, "__start_redlock-demo")

	for want, args := range map[string][]string{
		"master-failover\t": {"run", ""},
		"redsync\n":         {"run", "master-failover", "--lock", ""},
		"single-wait\n":     {"matrix", "--lock", ""},
		"docker\n":          {"run", "--backend", ""},
	} {
		_, stdout, _ := inProcess(t, newRootCommand(), append([]string{cobra.ShellCompRequestCmd}, args...)...)
		assert.Contains(t, stdout, want)
	}
}

// uselessEngine introduces itself as Docker and can do nothing else. A dead DOCKER_HOST
// would not do: testcontainers goes on from there to the machine's real engine.
func uselessEngine(t *testing.T) string {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/_ping") && !strings.HasSuffix(r.URL.Path, "/info") {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(engine.Close)
	return "tcp://" + engine.Listener.Addr().String()
}

func TestWithoutRedisAndDockerItSaysWhatToInstall(t *testing.T) {
	const install = "sudo apt-get install redis-server|brew install redis"
	engine := uselessEngine(t)
	bare := func(args ...string) *demo {
		d := newDemo(t, args...)
		d.Env = append(d.Env, "PATH=", "HOME="+t.TempDir(), "DOCKER_HOST="+engine, "DOCKER_CERT_PATH=")
		return d
	}

	for _, d := range []*demo{bare(), bare("tour", "--html", filepath.Join(t.TempDir(), "tour.html"))} {
		assert.Equal(t, exitUnexpected, d.exitCode())
		assert.Regexp(t, install, d.stderr.String())
	}

	assert.Regexp(t, install, bare("run", "master-failover", "--lock", "single").output())
	assert.Regexp(t, install, bare("matrix", "--lock", "redlock", "--scenario", "eviction").output())

	assert.Equal(t, exitUnexpected, bare("run", "eviction", "--lock", "redlock", "--expect", "exclusive").exitCode(), "a run that is skipped guards nothing")
	runs := decodeRuns(t, bare("matrix", "--json", "--scenario", "master-failover,holder-crash").output())
	require.NotEmpty(t, runs)
	for _, r := range runs {
		assert.Equal(t, "skipped", r.Verdict)
		assert.Contains(t, r.Reason, "install")
	}
}
