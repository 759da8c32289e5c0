package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/course"
	"github.com/quorumlock/quorumlock/failover/locks/driver"
)

type learnFlags struct {
	start, command, level string
	language, backend     string
	all, json             bool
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
			playing := strings.TrimSpace(f.command) != "" && len(args) == 0
			if !starting && !playing {
				return fmt.Errorf("begin with --start %s and a folder, or play your lock with --exec 'COMMAND'", strings.Join(starterNames, "|"))
			}
			if number, err := strconv.Atoi(f.level); err == nil && number >= 1 && number <= len(levelNames) {
				f.level = levelNames[number-1]
			}
			// Cobra would check these groups after the hook that tells bad usage from other errors.
			return cmd.ValidateFlagGroups()
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			n := course.Narrator{Language: course.Language(f.language), Palette: paletteFor(cmd.OutOrStdout())}
			if len(args) > 0 {
				return f.writeStarter(cmd, n, args[0])
			}
			return f.play(cmd, n)
		},
	}
	cmd.Flags().StringVar(&f.start, "start", "", "write a starter in `LANGUAGE`: "+strings.Join(starterNames, ", "))
	cmd.Flags().StringVar(&f.command, "exec", "", "play the lock that the shell `COMMAND` runs")
	cmd.Flags().StringVar(&f.level, "level", "", "play only this `LEVEL`, a number or a name")
	cmd.Flags().StringVar(&f.language, "lang", string(course.English), "speak en or zh")
	cmd.Flags().BoolVar(&f.all, "all", false, "go on after a level that fails")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the levels as a JSON array")
	addBackendFlag(cmd, &f.backend)
	for _, playing := range []string{"exec", "level", "all", "json"} {
		cmd.MarkFlagsMutuallyExclusive("start", playing)
	}
	limitFlag(cmd, "start", starterNames...)
	limitFlag(cmd, "level", levelNames...)
	limitFlag(cmd, "lang", string(course.English), string(course.Chinese))
	return cmd
}

func (f *learnFlags) writeStarter(cmd *cobra.Command, n course.Narrator, dir string) error {
	starter := course.Starters()[slices.Index(starterNames, f.start)]
	if err := starter.Write(dir, n.Language); err != nil {
		return err
	}
	play := os.Args[0] + " learn --exec " + driver.Quote(starter.Command(dir))
	if n.Language != course.English {
		play += " --lang " + f.language
	}
	cmd.Print(n.Started(filepath.Join(dir, starter.LockFile), play))
	if _, err := exec.LookPath(starter.Interpreter); err != nil {
		cmd.Print(n.NotInstalled(starter.Interpreter))
	}
	return nil
}

func (f *learnFlags) play(cmd *cobra.Command, n course.Narrator) error {
	levels, ending := course.Levels(), n.Finale()
	if i := slices.Index(levelNames, f.level); i >= 0 {
		levels, ending = levels[i:i+1], n.Next(levels[i])
	}
	out := unlessJSON(cmd, f.json, io.Discard)
	var records []course.Record
	var failed []string
	for _, level := range levels {
		fmt.Fprint(out, n.Heading(level))
		outcome, err := level.Play(cmd.Context(), f.command, f.backend)
		if err != nil {
			fmt.Fprintln(out)
			return err
		}
		fmt.Fprint(out, n.Tell(outcome))
		records = append(records, n.Record(outcome))
		if outcome.Passed() {
			continue
		}
		failed = append(failed, level.Name)
		if !f.all || outcome.Unplayable() {
			break
		}
	}
	if len(failed) > 0 {
		return cmp.Or(printResult(cmd, f.json, records, ""), errors.New(n.NotPassed(failed)))
	}
	return printResult(cmd, f.json, records, ending)
}
