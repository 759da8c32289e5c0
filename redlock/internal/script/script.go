// Package script is what runs on a node: the Lua, the requests that it takes, the replies
// that it gives, and the names of the keys. It sends nothing, and decides only what one node can.
package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

//go:embed lua
var files embed.FS

// Script is a Lua program, and the hash by which Redis knows it.
type Script struct{ Source, Hash string }

// The files of a script share one scope, so each may use the ones before it.
var (
	batchScript = newScript(read("common"), read("lock"), parts(), read("main"))
	checkScript = newScript(read("common"), read("lock"), parts(), read("check"))
	// Fenced reads and writes a value behind a fence. It has nothing to do with a lock's nodes.
	Fenced = newScript(read("fenced"))
)

func newScript(pieces ...string) *Script {
	source := strings.Join(pieces, "")
	return &Script{Source: source, Hash: Digest(source)}
}

func read(name string) string {
	text, err := files.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// parts defines the Lua function use, which builds a file of lua/parts when it is first asked for.
func parts() string {
	paths, err := fs.Glob(files, "lua/parts/*.lua")
	if err != nil {
		panic(err)
	}
	var source strings.Builder
	source.WriteString("local built = {}\nuse = function(name)\nif built[name] then -- an earlier use has built it\n")
	for _, file := range paths {
		name := strings.TrimSuffix(path.Base(file), ".lua")
		fmt.Fprintf(&source, "elseif name == '%s' then built[name] = (function()\n%send)()\n", name, read("parts/"+name))
	}
	source.WriteString("end\nreturn built[name]\nend\n")
	return source.String()
}

// Digest is Lua's redis.sha1hex.
func Digest(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}
