package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorumlock/quorumlock/cmd/redlock-demo/internal/tour"
)

func newTourCommand() *cobra.Command {
	var backend, page, pictures string
	cmd := &cobra.Command{
		Use:   "tour",
		Short: "Write a page that shows, step by step, why locks fail",
		Long: `Play the lessons on real servers, and write a page that steps through them.

It shows what each node stored, asks for the verdict before each fault, and puts
a second lock beside the first. It is in English and Chinese, and needs no other
file and no network.`,
		Example: `  redlock-demo tour
  redlock-demo tour --html locks.html`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			showProgress(cmd, "starting servers")
			played, err := tour.Play(cmd.Context(), backend, func(done, total int) { showProgress(cmd, "[%d/%d] runs recorded", done, total) })
			clearProgress(cmd)
			if err != nil {
				return err
			}
			return writeTour(cmd, played, page, pictures)
		},
	}
	addBackendFlag(cmd, &backend)
	cmd.Flags().StringVar(&page, "html", "tour.html", "write the page to `FILE`")
	cmd.Flags().StringVar(&pictures, "pictures", "", "also draw the study guide's pictures into `FOLDER`")
	addCheck(cmd, func() error {
		if page == "" {
			return errors.New("--html needs the name of a file")
		}
		// Without --pictures, this asks about the current folder.
		return errors.Join(checkTarget("--html", page), checkTarget("--pictures", filepath.Join(pictures, "*.svg")))
	})
	return cmd
}

func writeTour(cmd *cobra.Command, played tour.Tour, page, pictures string) error {
	if err := writeReport(cmd, page, played.WriteHTML); err != nil {
		return err
	}
	if pictures != "" {
		for _, p := range played.Pictures() {
			if err := writeReport(cmd, filepath.Join(pictures, p.File), p.WriteSVG); err != nil {
				return err
			}
		}
	}
	cmd.Printf("Open %s in a browser.\n", page)
	return nil
}
