package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/course"
)

type learnFlags struct {
	course.Lock
	start, level, language string
	all, json              bool
}

var (
	starterNames = namesOf(course.Starters(), func(s course.Starter) string { return s.Name })
	levelNames   = namesOf(course.Levels(), func(l course.Level) string { return l.Name })
)

func newLearnCommand() *cobra.Command {
	var f learnFlags
	cmd := &cobra.Command{
		Use:   "learn {--start LANGUAGE DIR | --exec COMMAND}",
		Short: "Write a lock yourself, and have it broken level by level",
		Long: `Write a lock yourself, and have it broken level by level.

--start writes a lock of a few lines into DIR, and says how to run it. --exec
plays the levels on real servers, and stops at the first that your lock fails:
it shows what happened and what each node stored, and gives a hint.

It exits 1 if a level failed.`,
		Example: `  redlock-demo learn --start python mylock
  redlock-demo learn --exec 'python3 mylock/lock.py'
  redlock-demo learn --exec 'python3 mylock/lock.py' --level 5 --lang zh`,
		Args: func(cmd *cobra.Command, args []string) error {
			starting := f.start != "" && len(args) == 1 && args[0] != ""
			playing := strings.TrimSpace(f.Command) != "" && len(args) == 0
			if !starting && !playing {
				return fmt.Errorf("begin with --start %s and a folder, or play your lock with --exec 'COMMAND'", strings.Join(starterNames, "|"))
			}
			if number, err := strconv.Atoi(f.level); err == nil && number >= 1 && number <= len(levelNames) {
				f.level = levelNames[number-1]
			}
			// Cobra would check these groups after the hook that tells bad usage from other errors.
			return cmd.ValidateFlagGroups()
		},
		RunE: f.run,
	}
	cmd.Flags().StringVar(&f.start, "start", "", "write a starter in `LANGUAGE`: "+strings.Join(starterNames, ", "))
	cmd.Flags().StringVar(&f.Command, "exec", "", "play the lock that the shell `COMMAND` runs")
	cmd.Flags().StringVar(&f.level, "level", "", "play only this `LEVEL`, a number or a name")
	cmd.Flags().StringVar(&f.language, "lang", "en", "speak en or zh")
	cmd.Flags().BoolVar(&f.all, "all", false, "go on after a level that fails")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the levels as a JSON array")
	addBackendFlag(cmd, &f.Backend)
	for _, playing := range []string{"exec", "level", "all", "json"} {
		cmd.MarkFlagsMutuallyExclusive("start", playing)
	}
	limitFlag(cmd, "start", starterNames...)
	limitFlag(cmd, "level", levelNames...)
	limitFlag(cmd, "lang", "en", "zh")
	return cmd
}

func (f *learnFlags) run(cmd *cobra.Command, args []string) error {
	n := course.Narrator{Chinese: f.language == "zh", Palette: paletteFor(cmd.OutOrStdout()), Out: unlessJSON(cmd, f.json, io.Discard)}
	if i := slices.Index(starterNames, f.start); i >= 0 {
		return n.Start(course.Starters()[i], args[0], os.Args[0])
	}
	levels := course.Levels()
	if i := slices.Index(levelNames, f.level); i >= 0 {
		levels = levels[i : i+1]
	}
	outcomes, err := n.Play(cmd.Context(), f.Lock, levels, f.all)
	if len(outcomes) == 0 {
		return err
	}
	return cmp.Or(printResult(cmd, f.json, outcomes, ""), err)
}
