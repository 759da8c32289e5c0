package tour

import (
	"embed"
	"html/template"
	"io"
)

//go:embed templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"text":    func(en, zh string) text { return text{en, zh} },
	"ordinal": func(index int) int { return index + 1 },
}).ParseFS(files, "templates/*"))

// WriteHTML writes the page. It holds every scene in both languages, and its script
// only chooses which to show: nothing from a run passes through the script.
func (t Tour) WriteHTML(w io.Writer) error { return templates.ExecuteTemplate(w, "page.html", t) }
