package doctor

import (
	"slices"
	"strings"
)

// extra is a group of commands that the lock can do without, and what that costs.
type extra struct {
	commands []string
	cost     Finding
}

var extras = []extra{
	{[]string{"publish", "subscribe"}, Finding{
		Problem: "pub/sub is denied, so waiters poll, and a free lock may stand idle for 250ms",
		Remedy:  "grant +publish +subscribe and a channel pattern for the prefix",
	}},
	{[]string{"hdel", "hscan"}, Finding{
		Problem: "HDEL or HSCAN is denied, so the node's ledger keeps a field for every name that was ever locked",
		Remedy:  "grant +hdel +hscan",
	}},
}

// deniedNeeds returns the denied commands without which there is no lock.
func (n Node) deniedNeeds() []string {
	return slices.DeleteFunc(slices.Clone(n.Denied), func(command string) bool {
		return slices.ContainsFunc(extras, func(e extra) bool { return slices.Contains(e.commands, command) })
	})
}

func (n Node) permissions() []Finding {
	var findings []Finding
	if needed := n.deniedNeeds(); len(needed) > 0 {
		findings = append(findings, Finding{
			Problem: "the user may not run " + strings.ToUpper(strings.Join(needed, ", ")) + " on the prefix's keys",
			Remedy:  "grant +" + strings.Join(needed, " +") + " and a key pattern for the prefix",
		})
	}
	for _, e := range extras {
		if slices.ContainsFunc(e.commands, func(command string) bool { return slices.Contains(n.Denied, command) }) {
			findings = append(findings, e.cost)
		}
	}
	return findings
}
