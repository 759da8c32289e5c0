package tour

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	laptop = screen{width: 1280, scheme: "light", language: "en-GB"}
	phone  = screen{width: 360, touch: true, scheme: "dark", language: "zh-CN"}
)

func pageOf(t *testing.T, tour Tour) string {
	t.Helper()
	var page strings.Builder
	require.NoError(t, tour.WriteHTML(&page))
	return page.String()
}

// reader goes through a tour as a learner would, and notes what is not as it should be.
type reader struct {
	*browser
	screen
	chinese bool
	faults  []error
}

func newReader(b *browser, page string, s screen) *reader {
	b.open(page, s)
	return &reader{browser: b, screen: s, chinese: s.language == "zh-CN"}
}

func (r *reader) use(key, button string) {
	if r.touch {
		r.tap(button)
	} else {
		r.press(key)
	}
}

func (r *reader) next() { r.use("ArrowRight", "#next") }

func (r *reader) switchLanguage() {
	r.use("l", "#language")
	r.chinese = !r.chinese
}

// expect looks at the screen. It must have all of shown in the reader's language only,
// none of hidden, and nothing that sticks out.
func (r *reader) expect(shown []text, hidden ...text) {
	seen := evaluate[struct {
		Text      string
		Overflows bool
	}](r.browser, fmt.Sprintf(`({
		text: document.querySelector("main").innerText,
		overflows: document.documentElement.scrollWidth > %d || [...document.querySelectorAll(".box, .panel")].some((e) => e.scrollWidth > e.clientWidth),
	})`, r.width))
	has := func(t text, chinese bool) bool {
		if chinese {
			return strings.Contains(seen.Text, t.ZH)
		}
		return strings.Contains(seen.Text, t.EN)
	}
	fail := func(what string, t text) { r.faults = append(r.faults, fmt.Errorf("%s: %q", what, t.EN)) }
	for _, t := range shown {
		if !has(t, r.chinese) {
			fail("missing", t)
		}
	}
	if has(shown[0], !r.chinese) {
		fail("in the other language", shown[0])
	}
	for _, t := range hidden {
		if has(t, r.chinese) {
			fail("given away", t)
		}
	}
	if seen.Overflows {
		fail("too wide", shown[0])
	}
}

// scene is what the reader should see of one lock in a step.
func (l played) scene(step, side int) []text {
	f := l.Takes[side].Frames[step]
	shown := []text{l.Scenes[step].Shots()[side].Say, l.Scenes[step].Title, l.Takes[side].Lock}
	for _, b := range slices.Concat(f.Nodes, f.Clients, []box{f.Counter}) {
		shown = append(shown, b.Name, b.State)
		for _, line := range b.Lines {
			shown = append(shown, line.text)
		}
	}
	return shown
}

// study steps through a lesson, and answers its question rightly or wrongly.
func (r *reader) study(l played, rightly bool) {
	choice := slices.IndexFunc(l.Answers, func(a answer) bool { return a.ID == l.Takes[0].Outcome.ID })
	require.GreaterOrEqual(r.t, choice, 0, "%s offers no right answer", l.ID)
	praise, blame := text{"You were right.", "你答对了。"}, text{"Not what you expected.", "和你想的不一样。"}
	if !rightly {
		choice, praise, blame = (choice+1)%len(l.Answers), blame, praise
	}
	answered := false
	for step, s := range l.Scenes {
		if s.Question != (text{}) {
			r.next() // which must not lead past the question
			r.expect(append(l.scene(step, 0), s.Question), s.Beside.Say, l.Moral)
			r.use(fmt.Sprint(choice+1), fmt.Sprintf("button[value=%s]", l.Answers[choice].ID))
			answered = true
		}
		switch {
		case !answered:
			r.expect(l.scene(step, 0), s.Beside.Say, l.Moral)
		case step < len(l.Scenes)-1:
			r.expect(append(l.scene(step, 0), l.scene(step, 1)...), l.Moral)
		default:
			r.expect(slices.Concat(l.scene(step, 0), l.scene(step, 1), []text{l.Moral, praise, l.Takes[0].Outcome.Says, l.Takes[1].Outcome.Says}), blame)
		}
		r.next()
	}
}

// finish reads the whole tour, and switches the language after each lesson.
func (r *reader) finish(tour Tour) error {
	var titles []text
	for i, l := range tour.Lessons {
		r.study(l, i%3 != 0)
		r.switchLanguage()
		titles = append(titles, l.Title)
	}
	r.expect(titles)
	r.use("ArrowLeft", "#back")
	r.expect([]text{tour.Lessons[len(tour.Lessons)-1].Moral})
	for _, complaint := range r.complaints {
		r.faults = append(r.faults, errors.New("the console says "+complaint))
	}
	return errors.Join(r.faults...)
}

func TestThePageInChromium(t *testing.T) {
	tour := playedTour(t)
	page := pageOf(t, tour)
	b := startBrowser(t)
	const background = "getComputedStyle(document.body).backgroundColor"

	assert.NoError(t, newReader(b, page, laptop).finish(tour), "by keyboard")
	assert.Equal(t, "rgb(255, 255, 255)", evaluate[string](b, background))
	assert.NoError(t, newReader(b, page, phone).finish(tour), "by touch")
	assert.Equal(t, "rgb(18, 22, 29)", evaluate[string](b, background))

	// The reader would notice if the page were broken.
	short := Tour{tour.Lessons[:1]}
	for _, c := range []struct{ good, broken, want string }{
		{"function back() {", "function back() { undefinedName();", "undefinedName is not defined"},
		{"<main>", `<main><img src="other-file.png">`, "other-file.png"},
		{"go(section, step + 1);", "", "missing"},
		{".lesson:not([data-answer]) .second,", "", "given away"},
		{`html[lang="en"] span[lang="zh-CN"],`, "", "in the other language"},
		{"main { flex: 1;", "main { min-width: 1400px;", "too wide"},
	} {
		page := pageOf(t, short)
		require.Contains(t, page, c.good)
		assert.ErrorContains(t, newReader(b, strings.Replace(page, c.good, c.broken, 1), laptop).finish(short), c.want)
	}

	// Markup in a name is shown, not obeyed.
	marked := Tour{[]played{withMarkupForNames(t)}}
	assert.NoError(t, newReader(b, pageOf(t, marked), laptop).finish(marked))
	assert.Contains(t, evaluate[string](b, "document.body.innerText"), markup)
	assert.Zero(t, evaluate[int](b, `document.querySelectorAll("u").length`))
}
