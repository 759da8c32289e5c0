// Command search plays a range of seeds in the simulator. `make sim` runs it.
package main

import (
	"encoding/binary"
	"flag"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"

	"github.com/quorumlock/quorumlock/redlock/internal/sim"
)

func main() {
	start := flag.Uint64("seed", 1, "the first seed")
	runs := flag.Uint64("runs", 2000, "the number of seeds")
	limit := flag.Uint64("limit", 20, "stop after so many violations")
	onlyFirst := flag.Bool("first", false, "name the first violation, and stop there")
	flag.Parse()
	// The Lua makes much garbage and keeps almost none.
	debug.SetGCPercent(2000)

	simulator, digest := sim.New(), fnv.New64a()
	var total sim.Result
	var played, violations uint64
	for ; played < *runs && violations < *limit && (violations == 0 || !*onlyFirst); played++ {
		seed := *start + played
		schedule := sim.Generate(seed)
		result := simulator.Play(schedule)
		total.Steps += result.Steps
		total.Acquisitions += result.Acquisitions
		total.Faults += result.Faults
		digest.Write(binary.BigEndian.AppendUint64(nil, result.Digest))
		if result.Violation == nil {
			continue
		}
		fmt.Printf("seed %d: %s\n", seed, result.Violation)
		if violations++; violations == 1 && !*onlyFirst {
			fmt.Printf("\n%s\n", simulator.Explain(schedule))
		}
	}
	fmt.Printf("runs=%d steps=%d acquisitions=%d faults=%d violations=%d digest=%016x\n",
		played, total.Steps, total.Acquisitions, total.Faults, violations, digest.Sum64())
	if violations > 0 {
		os.Exit(1)
	}
}
