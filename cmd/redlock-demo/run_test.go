package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// printedRun spells out the promised fields, so that renaming one fails a test.
type printedRun struct {
	Scenario string `json:"scenario"`
	Lock     string `json:"lock"`
	Verdict  string `json:"verdict"`
	Expected string `json:"expected"`
	Data     string `json:"data"`
	Reason   string `json:"reason"`
	Events   []struct {
		Kind string `json:"kind"`
	} `json:"events"`
}

func decodeRuns(t *testing.T, text string) []printedRun {
	t.Helper()
	var runs []printedRun
	require.NoError(t, json.Unmarshal([]byte(text), &runs), text)
	return runs
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestRunWritesJSONPageAndPicture(t *testing.T) {
	t.Parallel()
	needRedis(t)
	page, picture := filepath.Join(t.TempDir(), "run.html"), filepath.Join(t.TempDir(), "run.svg")
	runs := decodeRuns(t, newDemo(t, "run", "master-failover", "--lock", "single,redlock", "--lock", "single",
		"--json", "--step", "--html", page, "--svg", picture).output())

	require.Len(t, runs, 2)
	for i := range runs {
		assert.NotEmpty(t, runs[i].Events)
		runs[i].Events = nil
	}
	assert.Equal(t, []printedRun{
		{Scenario: "master-failover", Lock: "single", Verdict: "two-holders", Expected: "two-holders", Data: "corrupted"},
		{Scenario: "master-failover", Lock: "redlock", Verdict: "exclusive", Expected: "exclusive", Data: "intact"},
	}, runs)
	assert.Equal(t, 2, strings.Count(readFile(t, page), `class="timeline"`))
	assert.Equal(t, 1, strings.Count(readFile(t, picture), "both hold the lock"))
}

// stepped is a run that waits at its first fault, with its servers up.
type stepped struct {
	*demo
	keys   io.Writer
	pipe   io.Closer
	screen *bufio.Reader
}

func startStepped(t *testing.T, args ...string) *stepped {
	t.Helper()
	s := &stepped{demo: newDemo(t, append([]string{"run", "master-failover", "--step"}, args...)...)}
	s.Stdout = nil
	pipe, err := s.StdoutPipe()
	require.NoError(t, err)
	s.pipe, s.screen = pipe, bufio.NewReader(pipe)
	s.keys, err = s.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	s.awaitPrompt()
	if runtime.GOOS == "linux" {
		require.NotEmpty(t, s.servers(), "without servers, finding none at the end proves nothing")
	}
	return s
}

// awaitPrompt returns what is shown up to the next prompt.
func (s *stepped) awaitPrompt() (shown string) {
	s.t.Helper()
	for !strings.Contains(shown, "Press Enter to ") {
		line, err := s.screen.ReadString('\n')
		require.NoError(s.t, err, shown)
		shown += line
	}
	return shown
}

func (s *stepped) pressEnter() {
	s.t.Helper()
	_, err := io.WriteString(s.keys, "\n")
	require.NoError(s.t, err)
}

func TestStepWaitsForEnterBeforeEachFault(t *testing.T) {
	t.Parallel()
	needRedis(t)
	s := startStepped(t, "--lock", "single")
	s.pressEnter()
	assert.Regexp(t, `(?s)A +takes the lock.*Press Enter to kill`, s.awaitPrompt())

	rest := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(s.screen)
		rest <- string(text)
	}()
	assert.Never(t, func() bool { return len(rest) > 0 }, time.Second, 50*time.Millisecond, "it went on without Enter")
	s.pressEnter()
	assert.Contains(t, <-rest, "Verdict: two-holders")
	assert.Equal(t, exitOK, s.exitCode(), &s.stderr)
}

func TestSignalLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	needRedis(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			page := filepath.Join(t.TempDir(), "run.html")
			s := startStepped(t, "--lock", "redlock", "--html", page)
			require.NoError(t, s.Process.Signal(signal))
			assert.Equal(t, exitUnexpected, s.exitCode())
			assert.Equal(t, "redlock-demo: interrupted\n", s.stderr.String())
			assert.NoFileExists(t, page)
		})
	}
}

func TestClosedPipeEndsTheRunQuietly(t *testing.T) {
	t.Parallel()
	needRedis(t)
	// Nobody answers the second prompt, so only the closed pipe can end this.
	s := startStepped(t, "--lock", "single")
	require.NoError(t, s.pipe.Close())
	s.pressEnter()
	assert.Equal(t, exitUnexpected, s.exitCode())
	assert.Empty(t, s.stderr.String())
}
