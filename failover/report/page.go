package report

import (
	"embed"
	"html/template"
	"io"
	"slices"
	"strings"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"chart": newChart, "phoneChart": phoneChart, "details": details, "findings": findings, "outcome": outcome, "surprise": surprise,
	"showsData": showsData, "timestamp": timestamp, "printable": Printable,
	"verdictTone": verdictTone, "dataTone": dataTone, "eventTone": eventTone,
}).ParseFS(templateFiles, "templates/*"))

// WriteRuns writes one page that needs no other file and runs no script: the
// grid, with its columns in the order of locks, and a timeline for each run.
func WriteRuns(w io.Writer, runs []Run, locks []string) error {
	return templates.ExecuteTemplate(w, "page.html", struct {
		Grid      grid
		Scenarios [][]Run
	}{newGrid(runs, locks), byScenario(runs)})
}

// WriteSVG writes the timelines of runs as one picture, one below the other.
func WriteSVG(w io.Writer, runs []Run) error {
	const headingHeight, legendHeight = 56, 40
	type panel struct {
		Run
		Y        float64
		Findings string
		Chart    chart
	}
	var panels []panel
	y := 0.0
	for _, r := range slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return !finished(r) }) {
		p := panel{r, y, strings.Join(findings(r), " "), newChart(r)}
		panels = append(panels, p)
		y += headingHeight + p.Chart.Height
	}
	return templates.ExecuteTemplate(w, "picture.svg", struct {
		Panels                 []panel
		Width, Height, LegendY float64
	}{panels, chartWidth, y + legendHeight, y})
}
