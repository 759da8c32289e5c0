package tour

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// browser is one tab of Chromium. It speaks the DevTools protocol over a pair of pipes,
// where each message is JSON and ends with a zero byte.
type browser struct {
	t        *testing.T
	requests *os.File
	replies  *os.File
	reader   *bufio.Reader
	lastID   int
	session  string
	loaded   bool
	// complaints is what the console showed since the page was opened.
	complaints []string
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	t.Helper()
	binary, err := exec.LookPath("chromium")
	if err != nil || runtime.GOOS == "windows" {
		t.Skip("Chromium is not available: on Linux, install it with: sudo apt-get install chromium")
	}
	itsInput, requests, err := os.Pipe()
	require.NoError(t, err)
	defer itsInput.Close()
	replies, itsOutput, err := os.Pipe()
	require.NoError(t, err)
	defer itsOutput.Close()

	cmd := exec.Command(binary, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(), "about:blank")
	cmd.ExtraFiles = []*os.File{itsInput, itsOutput}
	process, err := proc.Start(cmd)
	require.NoError(t, err)
	b := &browser{t: t, requests: requests, replies: replies, reader: bufio.NewReader(replies)}
	t.Cleanup(func() {
		// Asked nicely, it ends its helpers too, before their folder is removed.
		defer time.AfterFunc(time.Minute, process.Kill).Stop()
		_, _ = requests.WriteString(`{"id":0,"method":"Browser.close"}` + "\x00")
		_ = process.Wait()
		requests.Close()
		replies.Close()
	})

	var target, attached struct{ TargetID, SessionID string }
	require.NoError(t, json.Unmarshal(b.call("Target.createTarget", object{"url": "about:blank"}), &target))
	require.NoError(t, json.Unmarshal(b.call("Target.attachToTarget", object{"targetId": target.TargetID, "flatten": true}), &attached))
	b.session = attached.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		b.call(domain+".enable", nil)
	}
	return b
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *browser) send(method string, params object) {
	b.t.Helper()
	b.lastID++
	request := object{"id": b.lastID, "method": method}
	if params != nil {
		request["params"] = params
	}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	encoded, err := json.Marshal(request)
	require.NoError(b.t, err)
	_, err = b.requests.Write(append(encoded, 0))
	require.NoError(b.t, err)
}

func (b *browser) call(method string, params object) json.RawMessage {
	b.t.Helper()
	b.send(method, params)
	for {
		if m := b.receive(); m.ID == b.lastID {
			require.Empty(b.t, string(m.Error), method)
			return m.Result
		}
	}
}

func (b *browser) receive() (m message) {
	b.t.Helper()
	require.NoError(b.t, b.replies.SetReadDeadline(time.Now().Add(3*time.Minute)))
	encoded, err := b.reader.ReadBytes(0)
	require.NoError(b.t, err)
	require.NoError(b.t, json.Unmarshal(encoded[:len(encoded)-1], &m))
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded":
		b.complaints = append(b.complaints, string(m.Params))
	}
	return m
}

// A screen is how the reader meets the page.
type screen struct {
	width    int
	touch    bool
	scheme   string
	language string
}

func (b *browser) open(page string, s screen) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), "tour.html")
	require.NoError(b.t, os.WriteFile(path, []byte(page), 0o600))
	b.call("Emulation.setDeviceMetricsOverride", object{"width": s.width, "height": 740, "deviceScaleFactor": 1, "mobile": s.touch})
	b.call("Emulation.setTouchEmulationEnabled", object{"enabled": s.touch})
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": s.scheme}}})
	b.call("Emulation.setUserAgentOverride", object{"userAgent": "reader", "acceptLanguage": s.language})
	b.loaded, b.complaints = false, nil
	b.call("Page.navigate", object{"url": (&url.URL{Scheme: "file", Path: path}).String()})
	for !b.loaded {
		b.receive()
	}
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	encoded := b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true})
	require.NoError(b.t, json.Unmarshal(encoded, &reply), "%s", encoded)
	require.Empty(b.t, string(reply.ExceptionDetails), expression)
	return reply.Result.Value
}

func (b *browser) press(key string) {
	b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": key})
}

// tap puts a finger on the visible element that matches selector, and returns once that
// has made a click on whatever is there.
func (b *browser) tap(selector string) {
	b.t.Helper()
	point := evaluate[object](b, fmt.Sprintf(`{
		const target = [...document.querySelectorAll(%q)].find((e) => e.checkVisibility());
		target.scrollIntoView({block: "nearest"});
		window.clicked = new Promise((done) => addEventListener("click", () => done(true), {once: true}));
		const r = target.getBoundingClientRect();
		({x: r.x + r.width / 2, y: r.y + r.height / 2});
	}`, selector))
	// To wait for the reply would make a long press of it on a busy machine.
	b.send("Input.dispatchTouchEvent", object{"type": "touchStart", "touchPoints": []object{point}})
	b.call("Input.dispatchTouchEvent", object{"type": "touchEnd", "touchPoints": []object{}})
	evaluate[bool](b, "clicked")
}
