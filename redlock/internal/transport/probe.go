package transport

import (
	"context"
	_ "embed"
	"errors"
	"strings"
)

//go:embed lua/probe.lua
var probeScript string

// notFromScripts is a server's refusal of a command in a script. It does not name the command.
const notFromScripts = "not allowed from script"

// probe returns why the node cannot run the lock's scripts, if that is a rule of the service.
// Any other trouble shows in the scripts themselves.
func (n *Node) probe(ctx context.Context) error {
	text, err := sendOnce(ctx, n.client(), "eval", probeScript, 1, n.Meta())
	if err != nil {
		text = err.Error()
	}
	switch tried, refusal, _ := strings.Cut(text, " "); {
	case tried == "time" && strings.Contains(refusal, notFromScripts):
		return errNoTime
	case refusesUndeclaredKeys(errors.New(text)):
		return errUndeclared
	}
	return nil
}

// refusesUndeclaredKeys tells a server that always does so from one that does while it moves a slot.
func refusesUndeclaredKeys(err error) bool {
	return mentions(err, "undeclared key") && !mentions(err, "rehashing")
}
