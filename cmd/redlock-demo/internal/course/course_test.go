package course

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
	"github.com/quorumlock/quorumlock/test/testfleet"
)

var english = Narrator{Out: io.Discard}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // so that slots alone decides how many levels play at once
	m.Run()
}

// start writes a starter into a new folder, and returns the command that drives it.
// With solved, the lock from testdata takes the place of the starter's.
func start(t *testing.T, name string, solved bool) (command string) {
	t.Helper()
	testfleet.NeedRedis(t)
	s := Starters()[slices.IndexFunc(Starters(), func(s Starter) bool { return s.Name == name })]
	needInterpreter(t, s)
	dir := filepath.Join(t.TempDir(), "it's mine")
	require.NoError(t, Narrator{Chinese: true, Out: io.Discard}.Start(s, dir, ""))
	if name == "python" { // every client would start a version manager's script, which costs more than Python
		python, err := pythonItself()
		require.NoError(t, err)
		s.Interpreter = driver.Quote(string(python)) + " -S"
	}
	if !solved {
		return s.command(dir)
	}
	solution, err := os.ReadFile(filepath.Join("testdata", name, s.LockFile))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, s.LockFile), solution, 0o644))
	if name != "go" {
		return s.command(dir)
	}
	// Some fifty clients start this, so it is worth sparing each the go command.
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", dir, "-o", "lock").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return driver.Quote(filepath.Join(dir, "lock"))
}

var pythonItself = sync.OnceValues(exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output)

// slots is shared by all tests. Levels mostly wait, so more of them fit at once than t.Parallel would allow.
var slots = make(chan struct{}, 6)

// plays runs levels side by side, each as a subtest.
type plays struct {
	sync.WaitGroup
	t *testing.T
}

// expect plays a level, which must end in want, or be passed if that is nil.
func (p *plays) expect(name, command string, level int, want *mistake) {
	p.Go(func() {
		slots <- struct{}{}
		defer func() { <-slots }()
		p.t.Run(fmt.Sprintf("%s/level-%d", name, level), func(t *testing.T) {
			o, err := english.play(t.Context(), Lock{command, "process"}, Levels()[level-1])
			require.NoError(t, err)
			told := english.tell(o)
			require.Equal(t, want == nil, o.Passed, told)
			if want == nil {
				return
			}
			assert.Equal(t, want.happened, o.mistake.happened, told)
			for _, e := range o.Run.Events {
				assert.True(t, hasChinese(o.round.caption(e).zh), "%q is not translated", e.Text)
			}
			if o.Run.Status == history.Finished {
				assert.Contains(t, told, " | ", "what the nodes stored")
			}
		})
	})
}

func hasChinese(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.Is(unicode.Han, r) })
}

// lessons has, for each level, the mistake that the solution of the level before still makes.
var lessons = []*mistake{
	&exclude.rounds[0].mistakes[0], &expire.rounds[0].mistakes[0], &setAndExpire.rounds[0].mistakes[0],
	&releaseOwn.rounds[0].mistakes[0], &releaseInOneStep.rounds[0].mistakes[0], &countTime.rounds[0].mistakes[0],
	&renew.rounds[0].mistakes[1], &renewOwn.rounds[0].mistakes[0], &majority.rounds[0].mistakes[1],
	&cleanUp.rounds[0].mistakes[1], &restart.rounds[0].mistakes[0], &fencing.rounds[0].mistakes[0],
}

// COURSE_FULL=1 also puts each solution through all the levels before its own.
func TestEachSolutionPassesItsLevelAndFailsTheNext(t *testing.T) {
	t.Parallel()
	solutions := start(t, "python", true)
	p := plays{t: t}
	defer p.Wait()
	for solved := 1; solved < len(Levels()); solved++ {
		class, from := fmt.Sprint("Level", solved), solved
		if os.Getenv("COURSE_FULL") != "" {
			from = 1
		}
		for level := from; level <= solved; level++ {
			p.expect(class, solutions+" "+class, level, nil)
		}
		p.expect(class, solutions+" "+class, solved+1, lessons[solved])
	}
}

func TestStarterFailsTheFirstLevelAndItsFullSolutionNone(t *testing.T) {
	t.Parallel()
	for _, s := range Starters() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			p := plays{t: t}
			defer p.Wait()
			p.expect("starter", start(t, s.Name, false), 1, lessons[0])
			solution := start(t, s.Name, true)
			for _, l := range slices.Backward(Levels()) { // the slowest first
				p.expect("solution", solution, l.Number, nil)
			}
		})
	}
}

func TestOtherLocksGetTheirOwnHints(t *testing.T) {
	t.Parallel()
	locks := start(t, "python", true)
	p := plays{t: t}
	defer p.Wait()
	for _, c := range []struct {
		class string
		level int
		want  *mistake
	}{
		{"NeverReleases", 1, &exclude.rounds[0].mistakes[1]},
		{"LooksThenSets", 1, &exclude.rounds[1].mistakes[0]},
		{"ReadsFirst", 3, nil},
		{"ReadsFirstThenExpires", 3, &setAndExpire.rounds[0].mistakes[0]},
		{"TwoIsEnough", 9, &tooFewVotes},
		{"OneRenewalIsEnough", 9, &majority.rounds[3].mistakes[0]},
		{"HeadStart", 12, &fencing.rounds[1].mistakes[0]},
		{"ReturnsTrue", 1, &neverStarted},
	} {
		p.expect(c.class, locks+" "+c.class, c.level, c.want)
	}
}

func TestACrashShowsWhatTheLockPrinted(t *testing.T) {
	t.Parallel()
	o, err := english.play(t.Context(), Lock{start(t, "python", true) + " MistypesACommand", "process"}, Levels()[0])
	require.NoError(t, err)
	assert.Same(t, &crashed, o.mistake)

	told := english.tell(o)
	assert.Contains(t, told, "Redis refused ('DELETE'")
	assert.Contains(t, told, "lock.py")
	assert.Contains(t, told, "Redis 拒绝了", "this starter was written in Chinese")
	assert.NotContains(t, told, "driver")
}

func TestEveryLevelSpeaksBothLanguages(t *testing.T) {
	var all []text
	mistakes := []mistake{noWorkDone, neverStarted, crashed, neverGranted, noVerdict}
	for _, l := range Levels() {
		all = append(all, l.title)
		for _, r := range l.rounds {
			all, mistakes = append(all, r.story), append(mistakes, r.mistakes...)
		}
	}
	for _, m := range mistakes {
		all = append(all, m.happened, m.hint)
	}
	for _, said := range all {
		assert.True(t, said.en != "" && !hasChinese(said.en) && hasChinese(said.zh), "%q", said)
	}
}

// The tests above play the Chinese starters. The English ones are those less some lines, and must still be programs.
func TestAnEnglishStarterAnswersTheCourse(t *testing.T) {
	t.Parallel()
	for _, s := range Starters() {
		t.Run(s.Name, func(t *testing.T) {
			needInterpreter(t, s)
			dir := t.TempDir()
			require.NoError(t, english.Start(s, dir, ""))
			cmd := exec.CommandContext(t.Context(), "sh", "-c", s.command(dir))
			cmd.Stdin = strings.NewReader(`{"id":1,"op":"init","addrs":[]}` + "\n")
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
			assert.JSONEq(t, `{"id":1,"ok":true}`, string(out))
		})
	}
}

func needInterpreter(t *testing.T, s Starter) {
	if _, err := exec.LookPath(s.Interpreter); err != nil {
		t.Skipf("install %s to play its starter", s.Interpreter)
	}
}

func TestAStarterOverwritesNothing(t *testing.T) {
	for _, s := range Starters() {
		dir := t.TempDir()
		require.NoError(t, english.Start(s, dir, ""))
		path := filepath.Join(dir, s.LockFile)
		written, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.False(t, hasChinese(string(written)))

		require.NoError(t, os.WriteFile(path, []byte("an hour's work"), 0o644))
		require.ErrorContains(t, english.Start(s, dir, ""), "name another folder")
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "an hour's work", string(kept))
	}
}

func TestTheManualListsTheLevelsAndTheGuideLinksThem(t *testing.T) {
	read := func(name string) string {
		page, err := os.ReadFile(filepath.Join("../../../../docs", name))
		require.NoError(t, err)
		return string(page)
	}
	for _, l := range Levels() {
		assert.Contains(t, read("course.md"), fmt.Sprintf("\n| %d | `%s` | %d | ", l.Number, l.Name, l.Nodes))
		for _, guide := range []string{"interview.md", "interview.zh-CN.md"} {
			_, question, _ := strings.Cut(read(guide), fmt.Sprintf("\n### Q%d.", l.Question))
			question, _, _ = strings.Cut(question, "\n### ")
			assert.True(t, strings.Contains(question, "[`"+l.Name+"`](course.md#the-levels)"), "Q%d of %s has no link to %s", l.Question, guide, l.Name)
		}
	}
}
