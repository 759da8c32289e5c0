package tour

import (
	"io"
	"slices"
)

// A Picture is the main scenes of one lesson, in one language.
type Picture struct {
	File   string // such as "restart.svg" or "restart.zh-CN.svg"
	lesson played
	say    func(text) string
}

// Pictures returns those of the guide.
func (t Tour) Pictures() (all []Picture) {
	for _, l := range t.Lessons {
		if slices.ContainsFunc(l.Scenes, func(s scene) bool { return s.Pictured }) {
			all = append(all,
				Picture{l.ID + ".svg", l, func(t text) string { return t.EN }},
				Picture{l.ID + ".zh-CN.svg", l, func(t text) string { return t.ZH }})
		}
	}
	return all
}

// The measures of a picture, in pixels.
const (
	margin     = 14
	gap        = 5
	groupGap   = 14
	nodeWidth  = 98
	wideWidth  = 122 // of a client, and of the counter
	padding    = 6
	lineHeight = 14
)

// canvas is a picture as it is laid out, from the top down.
type canvas struct {
	Title         string
	Width, Height int
	Rects         []rect
	Labels        []label
	say           func(text) string
}

type rect struct {
	X, Y, Width, Height int
	Class               string
}

type label struct {
	X, Y        int
	Text, Class string
}

// WriteSVG draws the first lock's scenes above the second's.
func (p Picture) WriteSVG(w io.Writer) error {
	c := canvas{Title: p.say(p.lesson.Title), say: p.say}
	for _, t := range p.lesson.Takes {
		c.heading(2*lineHeight, verbatim("%s → %s").with(t.Lock, t.Outcome.Says), "lock "+string(t.Outcome.Tone))
		for i, s := range p.lesson.Scenes {
			if s.Pictured {
				c.heading(lineHeight+padding, verbatim("%s · %s").with(t.Frames[i].At, s.Title), "scene")
				c.row(t.Frames[i])
			}
		}
	}
	c.Height += margin
	return templates.ExecuteTemplate(w, "picture.svg", c)
}

func (c *canvas) heading(height int, says text, class string) {
	c.Height += height
	c.Labels = append(c.Labels, label{margin, c.Height, c.say(says), class})
}

func (c *canvas) row(f frame) {
	top, first := c.Height+padding, len(c.Rects)
	x := margin
	group := func(width int, boxes ...box) {
		for _, b := range boxes {
			c.box(b, x, top, width)
			x += width + gap
		}
		x += groupGap - gap
	}
	group(wideWidth, f.Clients...)
	group(nodeWidth, f.Nodes...)
	group(wideWidth, f.Counter)
	for i := range c.Rects[first:] {
		c.Rects[first+i].Height = c.Height - top
	}
	c.Width = max(c.Width, x-groupGap+margin)
}

func (c *canvas) box(b box, x, y, width int) {
	c.Rects = append(c.Rects, rect{X: x, Y: y, Width: width, Class: b.Look})
	write := func(says text, class string) {
		y += lineHeight
		c.Labels = append(c.Labels, label{x + padding, y, c.say(says), class})
	}
	write(b.Name, string(faint))
	write(b.State, "state")
	for _, l := range b.Lines {
		if l.Tone != faint {
			write(l.text, string(l.Tone))
		}
	}
	c.Height = max(c.Height, y+padding)
}
