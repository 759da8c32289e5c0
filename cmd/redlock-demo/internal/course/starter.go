package course

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/quorumlock/quorumlock/failover/locks/driver"
)

//go:embed starters/*/kit.* starters/*/lock.*
var starterFiles embed.FS

// A Starter is a lock that fails the first level, and the kit that connects it to the harness.
type Starter struct {
	Name        string
	Interpreter string
	LockFile    string // the one that the learner edits
}

// Starters returns one for each programming language.
func Starters() []Starter {
	return []Starter{{"php", "php", "lock.php"}, {"python", "python3", "lock.py"}, {"go", "go", "lock.go"}}
}

// chineseLine matches the lines that repeat a starter's comments in Chinese.
var chineseLine = regexp.MustCompile(`(?m)^.*\p{Han}.*\n`)

// Write puts the starter into dir, which it creates. It overwrites nothing.
func (s Starter) Write(dir string, language Language) error {
	files, err := s.files(language)
	if err != nil {
		return err
	}
	for name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s already has a %s; name another folder", dir, name)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (s Starter) files(language Language) (map[string][]byte, error) {
	paths, err := fs.Glob(starterFiles, "starters/"+s.Name+"/*")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, p := range paths {
		content, err := starterFiles.ReadFile(p)
		if err != nil {
			return nil, err
		}
		if language != Chinese {
			content = chineseLine.ReplaceAll(content, nil)
		}
		files[path.Base(p)] = content
	}
	if s.Name == "go" { // a folder with a go.mod cannot be embedded
		files["go.mod"] = []byte("module mylock\n\ngo 1.24\n")
	}
	return files, nil
}

// Command returns the shell command that drives the starter in dir.
func (s Starter) Command(dir string) string {
	if s.Name == "go" {
		return "go run -C " + shellPath(dir) + " ."
	}
	return s.Interpreter + " " + shellPath(filepath.Join(dir, s.LockFile))
}

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// shellPath quotes only where it must, since the learner has to read the command.
func shellPath(p string) string {
	if strings.HasPrefix(p, "-") {
		p = "./" + p
	}
	if plainPath.MatchString(p) {
		return p
	}
	return driver.Quote(p)
}
