package doctor

import (
	"fmt"
	"strings"
)

func (n Node) full() bool {
	limit := n.Info.Number("maxmemory")
	return limit > 0 && n.Info["maxmemory_policy"] == "noeviction" && n.Info.Number("used_memory") >= limit
}

func (n Node) memory() []Finding {
	const remedy = "set maxmemory-policy to noeviction, or to a volatile one such as volatile-lru"
	policy := n.Info["maxmemory_policy"]
	limited := n.Info["maxmemory"] != "0" // hosted servers hide their limit
	switch {
	case n.full():
		return []Finding{{Problem: "memory is full, so it grants no lock", Remedy: "raise maxmemory, or move other data away"}}
	case n.Info["redis_version"] == "":
		return nil // INFO gave no answer, which has a finding of its own
	case policy == "noeviction", strings.HasPrefix(policy, "volatile-"):
		return nil
	case !strings.HasPrefix(policy, "allkeys-"):
		return []Finding{{
			Problem: fmt.Sprintf("maxmemory-policy %q is unknown, so the lock cannot tell whether the server evicts keys without an expiry", policy),
			Remedy:  remedy,
		}}
	case limited:
		return []Finding{{
			Problem: fmt.Sprintf("maxmemory-policy %s can evict any key, so Once and Every refuse to run, and a full server may go into quarantine", policy),
			Remedy:  remedy,
		}}
	}
	return nil
}
