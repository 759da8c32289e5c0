package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	// linkTarget matches an inline link or image, an HTML attribute, or a link definition.
	linkTarget = regexp.MustCompile(`(?m)(?:\]\(|\b(?:src|href)="|^\[[^\]]+\]: +)([^\s)"]+)`)
	heading    = regexp.MustCompile(`(?m)^#{1,6} +(.*\S)`)
	// notInAnchor is what GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pM\pN _-]`)
)

func (p page) links() []string {
	var targets []string
	for _, m := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		targets = append(targets, m[1])
	}
	return targets
}

func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
		base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		anchor := base
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", base, n)
		}
		anchors[anchor] = true
	}
	return anchors
}

// follow resolves a link of p in repo. It leaves other sites alone: the tests use no network.
func (p page) follow(repo fs.FS, link string) error {
	u, err := url.Parse(link)
	if err != nil || u.IsAbs() {
		return err
	}
	target := p.path
	if u.Path != "" {
		target = path.Join(path.Dir(p.path), u.Path)
	}
	if u.Fragment == "" {
		_, err := fs.Stat(repo, target)
		return err
	}
	text, err := fs.ReadFile(repo, target)
	if err == nil && !parsePage(target, string(text)).anchors()[u.Fragment] {
		return fmt.Errorf("%s has no heading #%s", target, u.Fragment)
	}
	return err
}

func TestLinksResolve(t *testing.T) {
	repo := os.DirFS(root)
	paths, err := fs.Glob(repo, "docs/*.md")
	require.NoError(t, err)
	require.Contains(t, paths, englishGuide)
	for _, name := range append(paths, englishReadme, chineseReadme) {
		p := readPage(t, name)
		for _, link := range p.links() {
			assert.NoError(t, p.follow(repo, link), "%s links to %s", name, link)
		}
	}
}

func TestABrokenLinkIsCaught(t *testing.T) {
	const text = "# `SET`, [then](a.md) go!\n## 4. 主从切换\n## Twice\n## Twice\n```sh\n# comment\n```\n" +
		"[ok](#set-then-go) [ok](a.md#4-主从切换) [ok](#twice-1) [ok](../docs) [ok](https://example.com/#x) `f[T](x)`\n" +
		"[no](#comment) [no](#twice-2) ![no](gone.svg) <img src=\"gone.png\"> [no](../../a.md)\n[no]: b.md#twice\n"
	repo := fstest.MapFS{"docs/a.md": {Data: []byte(text)}}
	p := parsePage("docs/a.md", text)

	var broken []string
	for _, link := range p.links() {
		if p.follow(repo, link) != nil {
			broken = append(broken, link)
		}
	}
	assert.Equal(t, []string{"#comment", "#twice-2", "gone.svg", "gone.png", "../../a.md", "b.md#twice"}, broken)
}
