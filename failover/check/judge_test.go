package check

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorumlock/quorumlock/failover/history"
)

// broken gives a Judge events such as "A:acquired:7", whose number is a token or a value, and
// returns the rules that they broke. A lane "one" takes one of two permits, and "all" takes both.
func broken(script string) (rules []Rule) {
	var j Judge
	for _, word := range strings.Fields(script) {
		parts := strings.Split(word+":0", ":")
		n, _ := strconv.ParseInt(parts[2], 10, 64)
		e := history.Event{Lane: parts[0], Kind: history.Kind(parts[1]), Token: n, Value: n, AllPermits: parts[0] == "all"}
		if e.AllPermits || strings.HasPrefix(e.Lane, "one") {
			e.Permits = 2
		}
		for _, v := range j.Add(e) {
			rules = append(rules, v.Rule)
		}
	}
	return rules
}

func TestRules(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		want   []Rule
	}{
		"one after another":            {"A:acquired A:left B:acquired", nil},
		"each entry counts once":       {"A:acquired B:acquired C:acquired", []Rule{Exclusion, Exclusion}},
		"a dead lease meets nobody":    {"A:acquired B:stillborn", nil},
		"as many as the permits":       {"one1:acquired:9 one2:acquired:8 one1:left one3:acquired", nil},
		"one more than the permits":    {"one1:acquired one2:acquired one3:acquired", []Rule{Permits}},
		"all beside one":               {"one:acquired all:acquired", []Rule{Alone}},
		"one beside all":               {"all:acquired one:acquired", []Rule{Alone}},
		"rising tokens":                {"A:acquired:5 A:left A:acquired:90", nil},
		"a falling token":              {"A:acquired:5 A:left A:acquired:4", []Rule{TokenOrder}},
		"a repeated token":             {"A:acquired:5 A:left A:acquired:5", []Rule{TokenOrder}},
		"a token goes missing":         {"A:acquired:5 A:left A:acquired", []Rule{TokenOrder}},
		"an old grant comes late":      {"A:acquired:5 B:stillborn:4 A:left A:acquired:6", nil},
		"a dead lease repeats":         {"A:acquired:5 A:left A:acquired:6 B:stillborn:5", []Rule{TokenOrder}},
		"a chain of updates":           {"A:read A:sent:1 A:write:1 B:read:1 B:sent:2 B:write:2 C:read:2", nil},
		"a chain with a slow reply":    {"A:read A:sent:1 B:read:1 B:sent:2 B:write:2 A:write:1", nil},
		"a lost update":                {"A:read B:read B:sent:2 B:write:2 A:sent:1 A:write:1", []Rule{Register}},
		"the same, fenced off":         {"A:read B:read B:sent:2 B:write:2 A:sent:1 C:read:2", nil},
		"unanswered, and done later":   {"A:read A:sent:1 B:read C:read:1 C:read:1", nil},
		"unanswered, over a later one": {"A:read A:sent:1 B:read B:sent:2 B:write:2 A:read:2 C:read:1", []Rule{Register}},
	} {
		assert.Equal(t, c.want, broken(c.script), name)
	}
}

func TestOnlyARuleThatCouldBreakIsTested(t *testing.T) {
	var j Judge
	j.Add(history.Event{Kind: history.Acquired})
	assert.Equal(t, map[Rule]int{Exclusion: 0}, j.Broken)
}
