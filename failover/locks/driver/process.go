package driver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

const (
	maxLineBytes       = 64 << 10
	maxEventsPerSecond = 1000
	// exitGrace is how long a driver gets to end, and its output to arrive, before it is killed.
	exitGrace = time.Second

	tailBytes, tailLines, shownLetters = 2048, 6, 300
)

// A process is a running driver and its pipes.
type process struct {
	*proc.Process
	stdin          io.WriteCloser
	stdout         *os.File
	output, stderr tail
}

// start also copies the driver's stderr to log.
func start(line string, log io.Writer) (*process, error) {
	p := new(process)
	cmd := exec.Command("sh", "-c", line)
	// With StdoutPipe, the exit would close the pipe under the last lines.
	stdout, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	p.stdout, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, childEnd, io.MultiWriter(&p.stderr, log), exitGrace
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		p.Process, err = proc.Start(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	go func() {
		<-p.Done()
		// A child that left the group may keep the pipe open for ever.
		_ = stdout.SetReadDeadline(time.Now().Add(exitGrace))
	}()
	return p, nil
}

// ErrEnded is why a run is aborted whose driver crashed, or could not be started.
var ErrEnded = errors.New("ended before its stdin did")

// read hands each line to take until that fails or the output ends, and says why it stopped.
func (p *process) read(take func(line []byte) error) error {
	lines := bufio.NewScanner(io.TeeReader(p.stdout, &p.output))
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		if err := take(lines.Bytes()); err != nil {
			return fmt.Errorf("%w\n  the line: %s", err, shown(lines.Text()))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("printed a line of more than %d KiB", maxLineBytes>>10)
	}
	return ErrEnded
}

// stop closes stdin, and returns once the driver is gone with all that it started.
func (p *process) stop() {
	p.stdin.Close()
	select {
	case <-p.Done():
	case <-time.After(exitGrace):
		p.Kill()
	}
}

// explain stops the driver, so that its last words are in, and adds them to what it did.
func (p *process) explain(misdeed error) error {
	p.stop()
	if errors.Is(misdeed, ErrEnded) {
		status := "exit status 0"
		if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); ok {
			status = exit.Error()
		}
		misdeed = fmt.Errorf("%w (%s)", misdeed, status)
	}
	return fmt.Errorf("the driver %w%s%s", misdeed, p.output.quote("stdout"), p.stderr.quote("stderr"))
}

// A tail keeps the end of what is written to it. It is safe for concurrent use.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-tailBytes, 0):]
	return len(p), nil
}

// last returns up to n lines, fit for a terminal.
func (t *tail) last(n int) (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.FieldsFuncSeq(string(t.text), func(r rune) bool { return r == '\n' }) {
		lines = append(lines, shown(line))
	}
	return lines[max(len(lines)-n, 0):]
}

func (t *tail) quote(label string) (quoted string) {
	for _, line := range t.last(tailLines) {
		quoted += "\n  " + label + ": " + line
	}
	return quoted
}

// shown makes a driver's words fit for a terminal.
func shown(text string) string { return history.Printable(fmt.Sprintf("%.*s", shownLetters, text)) }
