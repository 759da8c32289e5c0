package report

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// probe is appended to the page, and records what the browser made of it.
const probe = `<script id="probe">addEventListener("load", () => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const chart = document.querySelector(".timeline");
  const track = chart.querySelector(".track").getBoundingClientRect();
  const share = x => (x - track.left) / track.width;
  const extent = e => { const r = e.getBoundingClientRect(); return [share(r.left), share(r.right)]; };
  const out = document.createElement("pre");
  out.textContent = JSON.stringify({
    title: document.title,
    foreign: all("img, iframe, script:not(#probe), [src], [onerror]").length,
    fetched: performance.getEntriesByType("resource").map(r => r.name),
    columns: all("#grid thead th").map(e => e.textContent),
    targets: all("#grid a").map(a => { a.click(); return document.querySelector(":target h3")?.textContent; }),
    cells: all("#grid td").map(e => e.lastElementChild?.childNodes[1].textContent ?? e.textContent),
    totals: all("dd").map(e => e.firstChild.textContent),
    overflowing: all("#grid td, dd, p, svg").filter(e => e.getBoundingClientRect().right > document.body.getBoundingClientRect().right).length,
    charts: all("article svg").filter(e => e.getBoundingClientRect().width > 0).map(e => e.getAttribute("class")),
    text: document.body.innerText,
    lanes: all(".name", chart).map(e => e.textContent),
    leases: all(".lease", chart).map(extent),
    faults: all(".mark.fault", chart).map(extent),
    overlaps: all(".timeline").map(c => all(".overlap", c).map(extent)),
    clipped: all(".timeline .label").filter(e => {
      const r = e.getBoundingClientRect(), c = e.closest("svg").getBoundingClientRect();
      return r.left < c.left || r.right > c.right;
    }).length,
  });
  document.body.append(out);
})</script>`

type rendered struct {
	Cells, Totals, Charts            []string
	Title, Text                      string
	Foreign, Clipped, Overflowing    int
	Fetched, Columns, Targets, Lanes []string
	Leases, Faults                   [][2]float64 // from and to, as shares of the time axis
	Overlaps                         [][][2]float64
}

func renderInChromium(t *testing.T, page []byte, width int) rendered {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("install chromium to test the HTML page in a browser")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "page.html")
	require.NoError(t, os.WriteFile(path, append(page, probe...), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// The sandbox cannot start as root, which CI is. No name resolves, so nothing leaves the machine.
	cmd := exec.CommandContext(ctx, chromium, "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir="+filepath.Join(dir, "profile"), fmt.Sprintf("--window-size=%d,900", width), "--dump-dom", "file://"+path)
	var log bytes.Buffer
	cmd.Stderr = &log
	dom, err := cmd.Output()
	require.NoError(t, err, log.String())

	found := regexp.MustCompile(`<pre>(.*)</pre>`).FindSubmatch(dom)
	require.NotNil(t, found, "the probe did not run:\n%s", dom)
	var got rendered
	require.NoError(t, json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &got))
	return got
}

func TestPageInChromium(t *testing.T) {
	runs := []run{broken(t, "pause", "single"), safe(t, "pause", "redlock"), skipped("pause", "etcd", markup), hostile(t)}
	var page bytes.Buffer
	require.NoError(t, WriteHTML(&page, runs))
	got := renderInChromium(t, page.Bytes(), 1100)

	t.Run("names stay text", func(t *testing.T) {
		assert.Equal(t, "Locks under faults", got.Title)
		assert.Zero(t, got.Foreign)
		assert.Equal(t, []string{"Scenario", "single", "redlock", "etcd", markup}, got.Columns)
	})
	t.Run("it needs no other file", func(t *testing.T) {
		assert.Empty(t, got.Fetched)
		assert.NotRegexp(t, `https?:|url\(|@import`, page.String())
	})
	t.Run("each cell leads to its run", func(t *testing.T) {
		assert.Equal(t, []string{
			"single: two-holders, data corrupted", "redlock: exclusive, data intact", "etcd: skipped",
			markup + ": two-holders, data corrupted",
		}, got.Targets)
	})
	t.Run("the timeline is to scale", func(t *testing.T) {
		const total, slack = 650.0, 0.003
		assert.Equal(t, []string{"A", "B", "node 1"}, got.Lanes)
		assert.Zero(t, got.Clipped)
		require.Len(t, got.Leases, 2)
		assert.InDeltaSlice(t, []float64{0, 200 / total}, got.Leases[0][:], slack)
		assert.InDeltaSlice(t, []float64{300 / total, 400 / total}, got.Leases[1][:], slack)
		require.Len(t, got.Faults, 1)
		assert.InDelta(t, 100/total, (got.Faults[0][0]+got.Faults[0][1])/2, slack)
		require.Len(t, got.Overlaps, 3)
		require.Len(t, got.Overlaps[0], 1)
		assert.InDeltaSlice(t, []float64{300 / total, 400 / total}, got.Overlaps[0][0][:], slack)
		assert.Empty(t, got.Overlaps[1], "an exclusive run has nothing to highlight")
	})
}

func TestPageOnAPhoneTellsFinishedAbortedAndNotRunApart(t *testing.T) {
	output := "the driver died\n  stderr: " + markup + strings.Repeat("x", 300)
	runs := []run{broken(t, "pause", "exec"), safe(t, "pause", "redlock"), aborted("crash", "exec", output)}
	var page bytes.Buffer
	require.NoError(t, WriteHTML(&page, runs))
	// Chromium's window has a least width, so the body stands in for the screen.
	page.WriteString("<style>body { box-sizing: border-box; width: 360px }</style>")
	got := renderInChromium(t, page.Bytes(), 500)

	assert.Equal(t, []string{"two-holders", "exclusive", "aborted", "not run"}, got.Cells)
	assert.Equal(t, []string{
		"1 of 2 finished (1 two-holders), 1 aborted; data corrupted in 1", "1 of 2 finished (1 exclusive), 1 not run",
	}, got.Totals)
	assert.Zero(t, got.Foreign)
	assert.Contains(t, got.Text, "stderr: "+markup, "a driver's output stays text")
	assert.Zero(t, got.Overflowing)
	assert.Equal(t, []string{"phone", "phone"}, got.Charts)
}

func TestPictureIsWellFormedWhateverTheNames(t *testing.T) {
	var picture bytes.Buffer
	require.NoError(t, WriteSVG(&picture, []run{safe(t, "pause", "redlock"), skipped("pause", "etcd", "no etcd"), hostile(t)}))

	var svg struct {
		XMLName xml.Name `xml:"http://www.w3.org/2000/svg svg"`
		Locks   []string `xml:"g>text>tspan"`
	}
	require.NoError(t, xml.Unmarshal(picture.Bytes(), &svg))
	assert.Equal(t, []string{"redlock", "exclusive, data intact", markup, "two-holders, data corrupted"}, svg.Locks)
	assert.NotContains(t, picture.String(), "<script")
}

func TestTicksAreRoundAndFew(t *testing.T) {
	for duration, step := range map[time.Duration]string{3 * ms: "0.5 ms", 99 * ms: "10 ms", 100 * ms: "20 ms", 2600 * ms: "500 ms"} {
		ticks := scale{duration, chartWidth}.ticks()
		assert.Equal(t, step, ticks[1].Text, duration)
		assert.LessOrEqual(t, len(ticks), 10, duration)
	}
}
