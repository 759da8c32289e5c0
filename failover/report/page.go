package report

import (
	"embed"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/lock"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"chart": newChart, "phoneChart": phoneChart, "details": details, "findings": findings, "outcome": Palette{}.outcome, "surprise": surprise,
	"showsData": showsData, "timestamp": timestamp, "printable": history.Printable, "title": title, "label": Label, "moral": moral,
	"verdictTone": toneOf[history.Verdict], "dataTone": toneOf[history.Data], "eventTone": toneOf[history.Kind],
}).ParseFS(templateFiles, "templates/*"))

// WriteHTML writes the page of "redlock-demo matrix --html": a grid of verdicts, and a
// timeline for each result. It needs no other file and runs no script.
//
// The columns of contenders come first. The others, and the rows, are in the order of results.
func WriteHTML(w io.Writer, results []history.Result, contenders ...lock.Contender) error {
	return templates.ExecuteTemplate(w, "page.html", struct {
		Grid      grid
		Scenarios [][]run
	}{newGrid(results, contenders), byScenario(results)})
}

// WriteSVG writes the timelines of runs as one picture, one below the other.
func WriteSVG(w io.Writer, runs []history.Result) error {
	const headingHeight, legendHeight = 56, 40
	type panel struct {
		Run      run
		Y        float64
		Findings string
		Chart    chart
	}
	var panels []panel
	y := 0.0
	for _, r := range slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return !finished(r) }) {
		p := panel{r, y, strings.Join(findings(r), " "), newChart(r)}
		panels = append(panels, p)
		y += headingHeight + p.Chart.Height
	}
	return templates.ExecuteTemplate(w, "picture.svg", struct {
		Panels                 []panel
		Width, Height, LegendY float64
	}{panels, chartWidth, y + legendHeight, y})
}
