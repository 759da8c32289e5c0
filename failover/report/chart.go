package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quorumlock/quorumlock/failover/history"
)

// The geometry of a chart, in pixels.
const (
	chartWidth  = 880
	phoneWidth  = 320
	plotLeft    = 96
	plotMargin  = 28
	plotTop     = 22 // leaves room for the caption of an overlap
	trackHeight = 24
	labelHeight = 14
	axisHeight  = 30
	// SVG cannot measure text, so labels are placed by a generous average.
	letterWidth = 6.4
	// Labels beyond these limits are left to the tooltips.
	maxLabelRows    = 5
	maxLabelLetters = 58
)

// chart is the timeline of one run, laid out for the "chart" template.
type chart struct {
	Title         string
	Left, Right   float64
	Top, Bottom   float64
	Width, Height float64
	Lanes         []chartLane
	Overlaps      []span
	ClientsHeight float64
	Ticks         []label
}

type chartLane struct {
	Name   string
	Y      float64 // the middle of its track; what it holds is placed relative to that
	Bars   []span
	Marks  []span // without a width
	Labels []label
}

type span struct {
	X, Width   float64
	Class, Tip string
	Caption    label
}

type label struct {
	X, Y                float64
	Text, Anchor, Class string
	from, to            float64
}

// scale maps a run's time to the x axis, linearly: leases need their true lengths.
type scale struct {
	duration time.Duration
	width    float64 // of the whole chart
}

// narrow charts have room for neither labels nor many ticks. The list of events has the words.
func (s scale) narrow() bool { return s.width < chartWidth }

func (s scale) x(at time.Duration) float64 {
	return math.Round(10*(plotLeft+(s.width-plotMargin-plotLeft)*float64(at)/float64(s.duration))) / 10
}

// span is at least a pixel wide, so that nothing is too short to see.
func (s scale) span(from, to time.Duration, class, tip string) span {
	return span{X: s.x(from), Width: max(math.Round(10*(s.x(to)-s.x(from)))/10, 1), Class: class, Tip: history.Printable(tip)}
}

// ticks are at most ten multiples of 1, 2 or 5 times a power of ten.
func (s scale) ticks() []label {
	step, most := tick, time.Duration(10)
	if s.narrow() {
		most = 3
	}
	for i := 0; s.duration/step >= most; i++ {
		step = step * []time.Duration{4, 5, 4}[i%3] / 2
	}
	var ticks []label
	for at := time.Duration(0); at <= s.duration; at += step {
		ticks = append(ticks, label{X: s.x(at), Text: millis(at)})
	}
	return ticks
}

func newChart(r run) chart   { return layOut(r, chartWidth) }
func phoneChart(r run) chart { return layOut(r, phoneWidth) }

func layOut(r run, width float64) chart {
	s := scale{max(r.Duration, 1), width}
	c := chart{
		Title: history.Printable(fmt.Sprintf("%s with %s: %s", r.Scenario, title(r), Palette{}.outcome(r))),
		Left:  plotLeft, Right: width - plotMargin, Top: plotTop, Bottom: plotTop, Width: width, Ticks: s.ticks(),
	}
	for _, lane := range r.Lanes {
		l := chartLane{Name: history.Printable(lane.Name), Y: c.Bottom + trackHeight/2, Bars: bars(r, lane.Name, s)}
		c.Bottom += trackHeight + l.addEvents(r, lane.Name, s)
		c.Lanes = append(c.Lanes, l)
		if lane.Client {
			c.ClientsHeight = c.Bottom - plotTop
		}
	}
	for _, o := range r.Overlaps {
		band := s.span(o.From, o.To, "overlap", o.First+" and "+o.Second+" both hold the lock")
		band.Caption = s.label(band.X, "two holders for "+millis(o.To-o.From))
		c.Overlaps = append(c.Overlaps, band)
	}
	c.Height = c.Bottom + axisHeight
	return c
}

func bars(r run, lane string, s scale) []span {
	var spans []span
	for _, section := range r.Sections {
		if section.Client != lane {
			continue
		}
		end := overstay(r, section)
		tip := fmt.Sprintf("%s holds the lock from %s to %s", lane, millis(section.From), millis(end))
		if section.Token != 0 {
			tip += fmt.Sprintf(", with token %d", section.Token)
		}
		spans = append(spans, s.span(section.From, end, "lease", tip))
		if end < section.To {
			spans = append(spans, s.span(end, section.To, "stale", lane+" goes on after its lease has ended"))
		}
	}
	return spans
}

// addEvents marks and labels what happened in a lane, and returns the height that the labels need.
func (l *chartLane) addEvents(r run, lane string, s scale) (height float64) {
	renewed := false
	for _, e := range r.Events {
		if e.Lane != lane || e.Kind == history.Left { // the end of the bar tells that
			continue
		}
		class := markClass(r, e)
		l.Marks = append(l.Marks, s.span(e.At, e.At, class, millis(e.At)+": "+lane+" "+e.Text))
		if s.narrow() || e.Kind == history.Renewed && renewed { // the first one's label explains the rest
			continue
		}
		renewed = renewed || e.Kind == history.Renewed
		text := e.Text
		if class == "lost-update" {
			text += ": an update is lost"
		}
		next := s.label(s.x(e.At), text)
		next.Class = class
		for row := range maxLabelRows {
			next.Y = float64(trackHeight/2 + 10 + row*labelHeight)
			if !slices.ContainsFunc(l.Labels, next.collides) {
				l.Labels = append(l.Labels, next)
				height = max(height, float64((row+1)*labelHeight+4))
				break
			}
		}
	}
	return height
}

func markClass(r run, e history.Event) string {
	lost := func(l history.LostUpdate) bool { return l.At == e.At && l.Writer == e.Lane }
	switch e.Kind {
	case history.Fault, history.Repair, history.Fenced:
		return string(e.Kind)
	case history.Refused, history.GaveUp:
		return "refused"
	case history.Write:
		if slices.ContainsFunc(r.LostUpdates, lost) {
			return "lost-update"
		}
	}
	return "step"
}

// label starts text at x, or ends it there if it would run off the chart.
func (s scale) label(x float64, text string) label {
	text = history.Printable(text)
	if width(text) > maxLabelLetters {
		text = fmt.Sprintf("%.*s…", maxLabelLetters-1, text)
	}
	length := letterWidth * float64(width(text))
	if x+length > s.width-8 {
		return label{X: x, Text: text, Anchor: "end", from: x - length, to: x}
	}
	return label{X: x, Text: text, Anchor: "start", from: x, to: x + length}
}

func (a label) collides(b label) bool {
	const gap = 8
	return a.Y == b.Y && a.from < b.to+gap && b.from < a.to+gap
}
