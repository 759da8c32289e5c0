package testfleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// KeptDir returns a folder under bin/ for the package that is being tested. It outlasts the run, so
// that the next need not compile or link what has not changed. `make clean` removes it, and
// the underscore hides it from ./... while a test writes there.
func KeptDir() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	tested, err := os.Getwd()
	return filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), "bin", "_test", filepath.Base(tested)), err
}

// Build builds the program in the folder source, and returns its path in KeptDir.
func Build(source, name string) (string, error) {
	dir, err := KeptDir()
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, name)
	if out, err := exec.Command("go", "build", "-C", source, "-buildvcs=false", "-ldflags=-w", "-o", program).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build in %s: %w\n%s", source, err, out)
	}
	return program, nil
}
