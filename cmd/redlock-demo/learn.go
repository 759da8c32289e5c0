package main

import (
	"errors"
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
	languageNames = []string{string(course.English), string(course.Chinese)}
	starterNames  = namesOf(course.Starters(), func(s course.Starter) string { return s.Name })
	levelNames    = namesOf(course.Levels(), func(l course.Level) string { return l.Name })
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
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkNames("language", languageNames, f.language); err != nil {
				return err
			}
			n := course.Narrator{Language: course.Language(f.language), Palette: paletteFor(cmd.OutOrStdout())}
			switch {
			case f.start != "" && len(args) == 1 && args[0] != "":
				return f.writeStarter(cmd, n, args[0])
			case strings.TrimSpace(f.command) != "" && len(args) == 0:
				return f.play(cmd, n)
			}
			return usageErrorf("begin with --start %s and a folder, or play your lock with --exec 'COMMAND'", strings.Join(starterNames, "|"))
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
	// Cobra checks those groups after the hook that tells bad usage from other errors.
	cmd.Args = func(cmd *cobra.Command, _ []string) error { return cmd.ValidateFlagGroups() }
	completeFlag(cmd, "start", starterNames)
	completeFlag(cmd, "level", levelNames)
	completeFlag(cmd, "lang", languageNames)
	return cmd
}

func (f *learnFlags) writeStarter(cmd *cobra.Command, n course.Narrator, dir string) error {
	if err := checkNames("starter", starterNames, f.start); err != nil {
		return err
	}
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

func (f *learnFlags) levels() ([]course.Level, error) {
	all := course.Levels()
	if f.level == "" {
		return all, nil
	}
	for _, l := range all {
		if f.level == l.Name || f.level == strconv.Itoa(l.Number) {
			return []course.Level{l}, nil
		}
	}
	return nil, checkNames("level", levelNames, f.level)
}

func (f *learnFlags) play(cmd *cobra.Command, n course.Narrator) error {
	levels, err := f.levels()
	if err != nil {
		return err
	}
	if err := checkBackend(f.backend); err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if f.json {
		out = io.Discard
	}
	say := narrator{out: out}.say

	var records []course.Record
	var failed []string
	for _, level := range levels {
		say(n.Heading(level))
		outcome, err := level.Play(cmd.Context(), f.command, f.backend)
		if err != nil {
			say("\n")
			return err
		}
		say(n.Tell(outcome))
		records = append(records, n.Record(outcome))
		if outcome.Passed() {
			continue
		}
		failed = append(failed, level.Name)
		if !f.all || outcome.Unplayable() {
			break
		}
	}
	if f.json {
		if err := printJSON(cmd.OutOrStdout(), records); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		return errors.New(n.NotPassed(failed))
	}
	if f.level == "" {
		say(n.Finale())
	} else {
		say(n.Next(levels[0]))
	}
	return nil
}
