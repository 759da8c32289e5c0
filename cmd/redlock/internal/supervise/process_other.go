//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

// dieWithParent does nothing here.
func dieWithParent(*syscall.SysProcAttr) {}

// adoptOrphans does nothing here.
func adoptOrphans() {}

func ownProgram() (string, error) { return os.Executable() }

// descendants finds none here, so the job is the command's process group alone.
func descendants(map[int]bool) []process { return nil }

func ignoresStop() bool { return false }
