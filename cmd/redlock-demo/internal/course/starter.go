package course

import (
	"embed"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/quorumlock/quorumlock/failover/locks/driver"
)

// The underscore keeps the go command from installing the Go starter as a program called go.
//
//go:embed _starters/*/kit.* _starters/*/lock.*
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

// chineseLine matches the lines that repeat a starter's comments and messages in Chinese.
var chineseLine = regexp.MustCompile(`(?m)^.*\p{Han}.*\n`)

// Start writes a starter into dir, which it creates, and says how program plays it. It overwrites nothing.
func (n Narrator) Start(s Starter, dir, program string) error {
	files := s.files(n.Chinese)
	for name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return errors.New(n.sayf(text{"%s already has a %s; name another folder", "%s 里已经有 %s 了，请换一个目录"}, dir, name))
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
	n.printf(text{
		"Your lock is in %s. It is not much of a lock yet. See it fail:\n\n  %s learn --exec %s\n\nThen edit it as the hint says, and run that again.\n",
		"你的锁在 %s，现在还算不上一把锁。先看看它怎么失败：\n\n  %s learn --exec %s --lang zh\n\n然后照着提示修改，再运行同一条命令。\n",
	}, filepath.Join(dir, s.LockFile), program, driver.Quote(s.command(dir)))
	if _, err := exec.LookPath(s.Interpreter); err != nil {
		n.printf(text{"\n%s is not on your PATH. Install it first.\n", "\nPATH 里找不到 %s，请先安装。\n"}, s.Interpreter)
	}
	return nil
}

func (s Starter) files(chinese bool) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range []string{s.LockFile, "kit" + path.Ext(s.LockFile)} {
		files[name], _ = starterFiles.ReadFile(path.Join("_starters", s.Name, name)) // each starter has both
		if !chinese {
			files[name] = chineseLine.ReplaceAll(files[name], nil)
		}
	}
	if s.Name == "go" { // a folder with a go.mod cannot be embedded
		files["go.mod"] = []byte("module mylock\n\ngo 1.24\n")
	}
	return files
}

// command returns the shell command that drives the starter in dir.
func (s Starter) command(dir string) string {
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
